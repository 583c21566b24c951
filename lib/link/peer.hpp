#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "link/doorbells.hpp"
#include "link/messages.hpp"
#include "os/socket.hpp"

namespace cudaring::link {

/// When a consumer last took a frame or packet. Consumers do not timestamp their reads, so this is
/// when the producer saw the counter change.
class Activity {
 public:
  /// `progress` is any number that changes with each take.
  void note(uint64_t progress) {
    if (std::exchange(progress_, progress) != progress) changed_ns_ = now_ns();
  }
  [[nodiscard]] int64_t idle_ns() const { return now_ns() - changed_ns_; }

 private:
  uint64_t progress_ = 0;
  int64_t changed_ns_ = now_ns();
};

/// What the producer of any kind of ring knows of a consumer.
struct Peer {
  Peer(uint64_t its_id, const Hello& hello, ProducerDoorbell its_doorbell)
      : id(its_id), name(hello.name), terms(hello.terms), doorbell(std::move(its_doorbell)) {}

  // These do not change once it is admitted, so any thread may use them.
  const uint64_t id;
  const std::string name;
  const Terms terms;
  const ProducerDoorbell doorbell;
  os::Socket socket;

  uint32_t messages_read = 0;  ///< For the control task alone.

  // The WritingEnd's mutex guards the rest.

  /// Whether the producer has to wait when this consumer falls behind.
  [[nodiscard]] bool paces() const { return is_receiving && terms.lossless(); }

  /// The statistics that do not depend on the kind of ring.
  [[nodiscard]] PeerStats common_stats() const {
    return {.name = name,
            .delivery = terms.delivery,
            .leaving = is_leaving,
            .id = id,
            .idle_ns = activity.idle_ns()};
  }

  bool is_receiving = false;  ///< From its admission until it leaves, is faulty, or is removed.
  bool is_leaving = false;    ///< The consumer has sent Goodbye.
  std::string fault;          ///< Why the consumer is about to be evicted, or empty.
  Activity activity;
};

/// What blocks a producer from publishing or finishing.
struct Obstacle {
  enum class Kind : uint8_t {
    none,
    queue,        ///< The lossless `peer` has to take a frame first, and then rings the doorbell.
    socket,       ///< The lossless `peer` cannot be sent the slot yet. This has to be polled.
    interrupted,  ///< `queue` or `socket`, while the application has interrupted all waits.
    stopped,      ///< The producer has been closed, or has failed.
  };

  explicit operator bool() const { return kind != Kind::none; }

  Kind kind = Kind::none;
  std::shared_ptr<Peer> peer;
};

}  // namespace cudaring::link
