#pragma once

#include <string>
#include <vector>

#include "base/deadline.hpp"
#include "link/doorbells.hpp"

namespace cudaring::control {

/// A consumer's connection to one producer, as the ConnectionThread and the ReaderWait see it. Each
/// kind of ring has its own subclass, which is thread-safe and makes no CUDA call.
class WatchedConnection {
 public:
  WatchedConnection() = default;
  WatchedConnection(const WatchedConnection&) = delete;
  WatchedConnection& operator=(const WatchedConnection&) = delete;
  virtual ~WatchedConnection() = default;

  [[nodiscard]] virtual uint64_t stream_id() const = 0;
  [[nodiscard]] virtual std::string source_state() const = 0;
  [[nodiscard]] virtual ConsumerDoorbell& doorbell() = 0;

  /// Readable when read_messages() has work, or the producer has hung up.
  [[nodiscard]] virtual int socket_fd() const = 0;
  virtual void read_messages() = 0;
  /// False while messages are left for the reader, and only a hang-up is of interest.
  [[nodiscard]] virtual bool wants_messages() const { return true; }

  /// Called each time that the ConnectionThread wakes. Gives the deadline for the next call.
  virtual Deadline do_chores() = 0;

  /// How many frames the reader could still take.
  [[nodiscard]] virtual size_t queued() const = 0;

  /// Whether the producer's GPU is still writing a frame that the reader has taken.
  [[nodiscard]] virtual bool has_pending_frame() const = 0;

  /// The frames that were delivered and have turned out torn, while the producer went on.
  [[nodiscard]] virtual std::vector<uint64_t> take_torn_frames() { return {}; }

  /// The producer has broken the protocol. Takes no more frames, and wakes the ConnectionThread.
  virtual void mark_faulty(const std::string& reason) = 0;
  [[nodiscard]] virtual bool is_faulty() const = 0;

  /// Takes no more frames, and tells the producer.
  virtual void leave() = 0;
  [[nodiscard]] virtual bool has_left() const = 0;

  /// How a connection ended.
  struct Outcome {
    bool lost = false;
    std::string reason;                ///< Why the producer was lost.
    std::vector<uint64_t> unfinished;  ///< Frames that were taken, and may be torn.
  };
  /// Stops relying on the producer, and frees every stream that waits for it. A second call only
  /// gives the outcome again.
  virtual Outcome disconnect() = 0;
};

}  // namespace cudaring::control
