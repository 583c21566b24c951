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
  on_loss,    ///< After a death, wait for the next producer, however long.
  always,     ///< After a clean end too.
};

struct ConsumerEvent {
  enum class Kind : uint8_t {
    connected,
    disconnected,  ///< The producer ended cleanly, or this consumer closed.
    lost,          ///< The producer died, or was dropped for breaking the protocol.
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
  /// Frames lent at once. One counts until its release completes.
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

  /// Runs on the consumer's own thread, even while next() is not called, or inside close(). It
  /// may run before the constructor returns, should return promptly, and must make no CUDA call.
  std::function<void(const ConsumerEvent&)> on_event;
};

/// The options by name, as the constructor's `more` takes them. The callbacks are left out.
CUDARING_API Fields to_fields(const ConsumerOptions& options);

/// The reading end of a ring. Any thread may call any member, and those in next() take turns.
class CUDARING_API Consumer {
 public:
  /// Never blocks: it connects in the background.
  explicit Consumer(ConsumerOptions options);
  /// The same, with `more` options by name, which override the struct's.
  Consumer(ConsumerOptions options, const Fields& more);
  Consumer(const Consumer&) = delete;
  Consumer& operator=(const Consumer&) = delete;
  ~Consumer();

  /// Releases what `frame` held, and waits for the next frame. That includes waiting for a
  /// release while `max_held` frames are out. A timeout of 0 polls.
  Status next(Frame& frame, Timeout timeout = forever);

  /// Readable whenever next() may have something to say. It stays the same across reconnects.
  [[nodiscard]] int fd();

  /// Makes next(), now and until resume(), return Status::interrupted.
  void interrupt();
  void resume();

  /// Treats the producer of `frame` as lost, for a caller that finds its caps or metadata corrupt.
  void drop_producer(const Frame& frame, const std::string& reason);

  /// Takes no more frames, and so stops pacing the producer: next() returns Status::ended from now
  /// on. Unlike close() it does not wait, and a frame on loan has all the time to be written.
  void leave();

  /// Leaves the ring. Frames on loan stay valid, and no stream is left waiting for the producer.
  /// The destructor calls it.
  void close() noexcept;

  /// Frames of the present producer on which release() has not been called.
  [[nodiscard]] uint32_t referenced() const;

  /// What the producer passed to finish(), once next() has returned Status::ended.
  [[nodiscard]] Bytes final_stream_data() const;

  [[nodiscard]] ConsumerStats stats() const;
  /// Every statistic by name, those that ConsumerStats lacks too.
  [[nodiscard]] Fields all_stats() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace cudaring
