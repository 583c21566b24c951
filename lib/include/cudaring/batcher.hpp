#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cudaring/batch.hpp"
#include "cudaring/fields.hpp"

namespace cudaring {

/// The state of one of a Batcher's rings.
enum class RingState : uint8_t {
  live,
  absent,    ///< Its producer, or that producer's camera, is not there yet or has gone.
  stalled,   ///< Its producer has finished no frame for 2 s, and for three of its usual periods.
  unusable,  ///< It refuses the Batcher, or its frames cannot be converted. It is tried again.
  held,      ///< The application keeps `max_held` of its frames, so no more can be taken.
};

/// One of a Batcher's rings. The format, the size and the age are those of its last frame.
struct RingStats {
  std::string address;
  RingState state = RingState::absent;
  std::string problem;  ///< Why it is not live.
  uint64_t delivered = 0;
  uint64_t dropped = 0;
  uint64_t reconnects = 0;
  std::string format;
  uint32_t width = 0;
  uint32_t height = 0;
  int64_t last_frame_age_ns = no_time;
};

/// The same by name.
CUDARING_API Fields to_fields(const RingStats& stats);

/// A ring's state has changed.
struct BatcherEvent {
  std::string address;
  RingState state = RingState::live;
  std::string message;
};

struct BatcherOptions {
  /// Give one of these two. The folder need not exist yet, and its rings are followed as they come
  /// and go, in the order of their names. It may also be the address of a single ring.
  std::vector<std::string> addresses;
  std::string folder;

  TensorOptions tensor;
  /// How long a new frame waits for the other live rings.
  Timeout wait{CUDARING_DEFAULT_BATCH_WAIT_NS};
  double max_fps = 0;                               ///< The most batches a second. 0 is no limit.
  uint32_t max_batch = CUDARING_DEFAULT_MAX_BATCH;  ///< The most rows. Rings take turns for them.

  /// The GPU of the batches, or -1 for host memory. By default it is that of the first frame, or,
  /// if that is in host memory, the first GPU if there is one. Frames from the host are uploaded.
  std::optional<int> device;

  std::string name;  ///< Shown in the producers' stats. By default the program and its PID.
  /// Frames lent by each ring at once. The Batcher needs two, and each batch that lives has one.
  uint32_t max_held = CUDARING_DEFAULT_MAX_HELD;

  /// Runs inside next(), once for each change. It may call stats().
  std::function<void(const BatcherEvent&)> on_event;
};

/// Makes batches of the newest frames of many rings. No ring's trouble holds up the others, or is
/// thrown. Any thread may call any member, and those in next() take turns. In a forked child,
/// next(), fd() and stats() throw ErrorCode::closed.
class CUDARING_API Batcher {
 public:
  /// Never waits for a producer: it connects in the background.
  /// @throws Error ErrorCode::invalid_argument or ErrorCode::limit for an option or an address, or
  ///   ErrorCode::no_gpu if there is no such `device`.
  explicit Batcher(BatcherOptions options);
  Batcher(const Batcher&) = delete;
  Batcher& operator=(const Batcher&) = delete;
  ~Batcher();

  /// Releases what `batch` held, and waits for the next one. That has the newest new frame of each
  /// ring which has one, in the order of the addresses. A timeout of 0 polls.
  /// @param out Is written in place of a tensor of the library's. Its rows limit the batch too.
  ///     It has to be on the same device each time.
  /// @return Status::ok, Status::timeout or Status::interrupted.
  /// @throws Error ErrorCode::invalid_argument for `out`, ErrorCode::out_of_resources or
  ///     ErrorCode::cuda.
  Status next(Batch& batch, Timeout timeout = forever,
              const std::optional<OutTensor>& out = std::nullopt);

  /// Readable whenever next() may have something to say.
  [[nodiscard]] int fd();

  /// Makes next(), now and until resume(), return Status::interrupted.
  void interrupt();
  void resume();

  /// Leaves the rings, and interrupts next() for good. Batches stay valid. The destructor calls it.
  void close() noexcept;

  [[nodiscard]] std::vector<RingStats> ring_stats();

  /// The same by name.
  [[nodiscard]] std::vector<Fields> stats();

 private:
  struct CUDARING_HIDDEN Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace cudaring
