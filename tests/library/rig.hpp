// A producer and its consumers in one process, on the back end under test.
#pragma once

#include <doctest/doctest.h>

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "cuda/handles.hpp"
#include "cudaring/cudaring.hpp"
#include "kernels/pattern/pattern.hpp"
#include "support/backend.hpp"

namespace cudaring::test {

/// Far longer than any call takes, so that "still running" is no race.
inline constexpr auto long_work = 400ms;

class Rig {
 public:
  Rig();

  [[nodiscard]] ProducerOptions producer_options() const;
  [[nodiscard]] ConsumerOptions consumer_options(Delivery delivery = Delivery::drop_oldest) const;

  /// Makes a consumer, and waits until the producer has admitted it.
  std::unique_ptr<Consumer> join(const ConsumerOptions& options);

  /// Publishes the pattern of frame `number`, which is also the frame's offset.
  Status publish(uint64_t number, Timeout timeout = patience);

  /// Takes the next frame, which has to come.
  static Frame take(Consumer& consumer);

  /// Whether each byte is the pattern of the frame's number.
  bool intact(Frame& frame);

  /// The numbers of the frames that are queued, each checked.
  std::vector<uint64_t> drain(Consumer& consumer);

  Folder folder;
  std::string address = folder / "ring";
  Context context;
  std::unique_ptr<kernels::Pattern> pattern;
  cuda::OwnedStream reading;
  Layout layout = make_layout("NV12", 322, 242, memory());
  std::chrono::nanoseconds work_before_write{0};
  std::optional<Producer> producer{producer_options()};
};

/// The error that `action` throws, which it has to.
Error error_of(const std::function<void()>& action);

inline bool mentions(const Error& error, std::string_view text) {
  INFO(std::string(error.what()));
  return std::string_view(error.what()).find(text) != std::string_view::npos;
}

}  // namespace cudaring::test
