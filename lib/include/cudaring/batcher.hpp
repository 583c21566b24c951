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
  absent,    ///< The producer, or its camera, has not connected yet or has disconnected.
  stalled,   ///< Its producer has finished no frame for 2 s, and for three of its usual periods.
  unusable,  ///< The producer refuses the Batcher, or its frames cannot be converted.
  held,      ///< The application keeps `max_held` of its frames, so no more can be taken.
  ended,     ///< Only when lossless: its stream has ended.
};

/// One of a Batcher's rings. The format, the size and the age are those of its last frame.
struct RingStats {
  std::string address;
  RingState state = RingState::absent;
  std::string problem;  ///< Why it is not live.
  uint64_t delivered = 0;
  uint64_t dropped = 0;  ///< Frames that were missed or skipped.
  uint64_t reconnects = 0;
  std::string format;
  uint32_t width = 0;
  uint32_t height = 0;
  int64_t last_frame_age_ns = no_time;
};

/// The stats as named fields.
CUDARING_API Fields to_fields(const RingStats& stats);

/// A ring's state has changed.
struct BatcherEvent {
  std::string address;
  RingState state = RingState::live;
  std::string message;
};

struct BatcherOptions {
  /// Set either `addresses` or `folder`. The folder need not exist yet. Its rings are followed as
  /// they come and go, sorted by name. `folder` may also be the address of a single ring, or end
  /// in a shell pattern, as in "/run/cameras/*-small". Other rings are then never joined.
  std::vector<std::string> addresses;
  std::string folder;

  TensorOptions tensor;
  /// How long a new frame waits for the other live rings.
  Timeout wait{CUDARING_DEFAULT_BATCH_WAIT_NS};
  /// The most batches a second. When lossless, the most frames a second of each ring instead, as in
  /// ConsumerOptions. 0 is no limit.
  double max_fps = 0;
  uint32_t max_batch = CUDARING_DEFAULT_MAX_BATCH;  ///< The most rows. Rings take turns for them.

  /// The GPU of the batches, or -1 for host memory. The default is the first frame's GPU, or GPU 0
  /// (if there is one) when that frame is in host memory. Host frames are uploaded.
  std::optional<int> device;

  std::string name;  ///< Shown in the producers' stats. By default the program and its PID.
  /// Frames held from each ring at once. At least 3: two to keep up, and one for a batch.
  uint32_t max_held = CUDARING_DEFAULT_MAX_HELD;

  /// Runs inside next(), once for each change. It may call stats().
  std::function<void(const BatcherEvent&)> on_event;

  /// Or Delivery::lossless, for files: every frame of each of `addresses`, once and in order. It
  /// ignores `wait`, and holds frames for two batches on top of `max_held`.
  Delivery delivery = Delivery::latest;
  /// When lossless, how long to wait for each ring's producer.
  Timeout connection_timeout{CUDARING_DEFAULT_CONNECTION_TIMEOUT_NS};
  bool keyframes_only = false;  ///< As in ConsumerOptions. A camera then decodes no other frames.
};

/// Makes batches of the newest frames of many rings, or of all their frames. An error in one ring
/// does not delay the others, and only a lossless Batcher throws it. Any thread may call any
/// member, and calls of next() are serialized. In a forked child, next(), fd() and stats() throw
/// ErrorCode::closed.
class CUDARING_API Batcher {
 public:
  /// Never waits for a producer: it connects in the background.
  /// @throws Error ErrorCode::invalid_argument or ErrorCode::limit for an option or an address, or
  ///   ErrorCode::no_gpu if there is no such `device`.
  explicit Batcher(BatcherOptions options);
  Batcher(const Batcher&) = delete;
  Batcher& operator=(const Batcher&) = delete;
  ~Batcher();

  /// Releases `batch`, and waits for the next batch. A batch has the newest frame of each ring that
  /// has a new frame, in the order of the addresses. A timeout of 0 polls.
  ///
  /// A lossless Batcher waits for a full batch, unless no ring can add to it or one has failed. It
  /// throws a ring's error once, after that ring's last frame, and later calls go on with the rest.
  /// @param out If given, the batch is written there, and has at most `out->rows` rows.
  ///     It has to be on the same device each time.
  /// @return Status::ok, Status::timeout, Status::interrupted or, when lossless, Status::ended.
  /// @throws Error ErrorCode::invalid_argument for `out`, ErrorCode::out_of_resources or
  ///     ErrorCode::cuda. No frame is lost then. When lossless, also what Consumer::next() throws,
  ///     and ErrorCode::incompatible for frames that cannot be converted.
  Status next(Batch& batch, Timeout timeout = forever,
              const std::optional<OutTensor>& out = std::nullopt);

  /// A descriptor that is readable whenever next() may have a result.
  [[nodiscard]] int fd();

  /// Makes next(), now and until resume(), return Status::interrupted.
  void interrupt();
  void resume();

  /// Disconnects, and interrupts next() permanently. Batches stay valid. The destructor calls it.
  void close() noexcept;

  [[nodiscard]] std::vector<RingStats> ring_stats();

  /// ring_stats() as named fields.
  [[nodiscard]] std::vector<Fields> stats();

 private:
  struct CUDARING_HIDDEN Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace cudaring
