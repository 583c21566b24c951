#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "cudaring/common.hpp"
#include "cudaring/error.hpp"
#include "cudaring/frame.hpp"
#include "cudaring/stats.hpp"

namespace cudaring {

enum class Reconnect : uint8_t {
  automatic,  ///< `never` when lossless, else `on_loss`.
  never,      ///< A dead producer is an error.
  on_loss,    ///< If the producer dies, wait for the next one with no timeout.
  always,     ///< Like `on_loss`, and also after a clean end of stream.
};

/// Which frame a consumer starts with, each time it connects to a producer.
enum class Join : uint8_t {
  next,  ///< The first frame published after the consumer has connected.
  last,  ///< The last frame published before it connected, however old.
};

struct ConsumerEvent {
  enum class Kind : uint8_t {
    connected,
    disconnected,  ///< The producer ended cleanly, or this consumer closed.
    lost,          ///< The producer died, or was dropped for breaking the protocol.
    /// The producer is still running, but has relayed frames whose upstream producer died. The
    /// event is sent once those frames are released.
    unfinished,
  };
  Kind kind = Kind::connected;
  uint64_t stream_id = 0;
  std::string message;
  std::vector<uint64_t> unfinished;  ///< Sequence numbers of delivered frames that may be torn.
};

struct ConsumerOptions {
  std::string address{default_address};
  std::string name;  ///< Shown in the producer's stats. By default the program and its PID.
  Delivery delivery = Delivery::drop_oldest;
  uint32_t buffer_size = CUDARING_DEFAULT_BUFFER_SIZE;  ///< Frames queued for this consumer.
  /// The most frames held at once. A frame counts until its release completes.
  uint32_t max_held = CUDARING_DEFAULT_MAX_HELD;
  Timeout connection_timeout{CUDARING_DEFAULT_CONNECTION_TIMEOUT_NS};  ///< For the first producer.
  Reconnect reconnect = Reconnect::automatic;
  std::chrono::microseconds busy_poll{0};  ///< How long to spin for a frame before sleeping.
  bool require_gpu = false;                ///< Makes a ring in host memory an error.

  int device = -1;  ///< The GPU that the producer has to be on. -1 follows the producer.
  /// Gives the context in which to map frames, by default the GPU's primary context. It is called
  /// from next(), once for each producer. An Error from it ends the consumer. After any other
  /// exception, the next call of next() tries again.
  std::function<Context(int device)> context_for;

  /// Runs on a thread of the library, even while next() is not called, or inside close(), one call
  /// at a time. It may run before the constructor returns, and must make no CUDA call. Keep it
  /// quick: this consumer does not reconnect meanwhile.
  std::function<void(const ConsumerEvent&)> on_event;
  Join join = Join::next;

  // The frames that these two leave out count as skipped.

  /// At most so many frames a second, evenly spaced by capture time. 0 is no limit. Frames that
  /// were published with no capture time, as a file's are, are spaced by their stream time.
  double max_fps = 0;
  bool keyframes_only = false;  ///< See FrameInfo::keyframe.

  // Any of these three asks a camera for a replay: it decodes its history for this consumer alone.
  // A replay is lossless whatever `delivery` says, and cannot reconnect.

  /// Starts at the first frame from so long ago, or else at the oldest.
  Timeout rewind{0};
  /// In place of `rewind`, starts at the first frame from this capture time on.
  int64_t start_ns = no_time;
  /// Ends the stream this long after the time that it starts from. With 0 it goes on live.
  Timeout duration{0};

  [[nodiscard]] bool asks_for_replay() const {
    return rewind != Timeout(0) || start_ns != no_time || duration != Timeout(0);
  }
};

/// Each option with its name in Fields, in Python and in C's `more`.
void fields(auto& field, ConsumerOptions& options) {
  field("address", options.address);
  field("name", options.name);
  field("delivery", options.delivery);
  field("buffer_size", options.buffer_size);
  field("max_held", options.max_held);
  field("connection_timeout_ns", options.connection_timeout);
  field("reconnect", options.reconnect);
  field("busy_poll_us", options.busy_poll);
  field("require_gpu", options.require_gpu);
  field("device", options.device);
  field("join", options.join);
  field("max_fps", options.max_fps);
  field("keyframes_only", options.keyframes_only);
  field("rewind_ns", options.rewind);
  field("start_ns", options.start_ns);
  field("duration_ns", options.duration);
}

/// The options by name, as the constructor's `more` takes them. The callbacks are left out.
CUDARING_API Fields to_fields(const ConsumerOptions& options);

/// The reading end of a ring. Any thread may call any member, and calls of next() are serialized.
///
/// A consumer does not survive fork(). In the child, interrupt(), resume(), close() and the
/// destructor do nothing, final_stream_data() is empty, and the rest throw ErrorCode::closed.
class CUDARING_API Consumer {
 public:
  /// Starts to connect in the background, and never blocks. If that fails, next() throws.
  /// @throws Error ErrorCode::invalid_argument if the address is empty, `buffer_size` or `max_held`
  ///     is 0, `max_fps` or a time is negative, a replay has two starts or is to reconnect, or an
  ///     enumeration has an unknown value.
  /// @throws Error ErrorCode::limit if the address or `name` is too long, or `buffer_size` or
  ///     `max_held` is over limits::slots.
  /// @throws Error ErrorCode::address if the address names a folder.
  /// @param more Overrides `options`. to_fields() gives the names.
  /// @throws Error ErrorCode::incompatible for an unknown name in `more`.
  /// @throws Error ErrorCode::invalid_argument for a value of the wrong type, or out of its range.
  explicit Consumer(ConsumerOptions options, const Fields& more = {});
  Consumer(const Consumer&) = delete;
  Consumer& operator=(const Consumer&) = delete;
  ~Consumer();

  /// Waits for the next frame. While `max_held` frames are held, it also waits for a release.
  ///
  /// An Error ends the consumer: it leaves the ring, and every later call throws that Error again.
  /// @param frame Is released first, and stays empty unless the result is Status::ok.
  /// @param timeout How long to wait. 0 polls.
  /// @return Status::ok, Status::timeout, Status::interrupted after interrupt() or close(), or
  ///     Status::ended after the stream's last frame or leave().
  /// @throws Error ErrorCode::no_producer if none answers within `connection_timeout`.
  /// @throws Error ErrorCode::address if this user may not connect to the address.
  /// @throws Error ErrorCode::refused, ErrorCode::limit or ErrorCode::out_of_resources if the
  ///     producer turns this consumer away, as for a replay that its history does not have.
  /// @throws Error ErrorCode::incompatible if the other end speaks another protocol.
  /// @throws Error ErrorCode::no_gpu if this process cannot see the producer's GPU, or the ring is
  ///     not where `device` or `require_gpu` needs it.
  /// @throws Error ErrorCode::invalid_argument if `context_for` gives no context on that GPU.
  /// @throws Error ErrorCode::producer_lost if the producer dies or breaks the protocol, and
  ///     `reconnect` forbids waiting for the next.
  Status next(Frame& frame, Timeout timeout = forever);

  /// For an event loop, which calls next() with a timeout of 0.
  /// @return A descriptor that is readable whenever next() may have a result. It belongs to the
  ///     consumer, and stays the same across reconnects.
  [[nodiscard]] int fd();

  /// Makes next(), now and until resume(), return Status::interrupted.
  void interrupt();
  /// Undoes interrupt().
  void resume();

  /// Treats a producer as lost. Call it on finding that a frame's caps or metadata are corrupt.
  /// @param frame A frame of that producer. Nothing happens if the consumer has moved on from it.
  /// @param reason Goes into the message of the loss.
  /// @throws Error ErrorCode::closed if `frame` has been released.
  void drop_producer(const Frame& frame, const std::string& reason);

  /// Stops receiving frames, so that the producer no longer waits for this consumer. next() returns
  /// Status::ended from now on. Unlike close(), this neither waits for the producer's GPU work on
  /// held frames nor marks those frames as unfinished.
  void leave();

  /// Leaves the ring. Frames that are held stay valid, and no stream is left waiting for the
  /// producer: a frame that it has not written within 100 ms becomes Progress::unfinished. If every
  /// frame has been released, it waits for those releases to complete. The destructor calls it.
  void close() noexcept;

  /// How many frames of the present producer have been delivered and not had release() called.
  [[nodiscard]] uint32_t referenced() const;

  /// What the producer passed to finish(). It is empty until next() has returned Status::ended.
  [[nodiscard]] Bytes final_stream_data() const;

  /// The counters, which accumulate across reconnects.
  [[nodiscard]] ConsumerStats stats() const;
  /// stats() as named fields.
  [[nodiscard]] Fields all_stats() const;

 private:
  struct CUDARING_HIDDEN Impl;
  std::unique_ptr<Impl> impl_;
};

/// The frame nearest to a moment in a camera's history. It is a replay of one frame.
/// @param capture_time_ns The moment, such as the capture time of another camera's frame.
/// @param timeout How long to wait for the camera and the frame.
/// @throws Error ErrorCode::refused if the ring has no history, or the moment is outside it. The
///     message gives the history's range.
/// @throws Error ErrorCode::no_producer after the timeout. Also what Consumer::next() throws.
CUDARING_API Frame frame_at(const std::string& address, int64_t capture_time_ns,
                            Timeout timeout = Timeout(CUDARING_DEFAULT_FRAME_AT_TIMEOUT_NS));

}  // namespace cudaring
