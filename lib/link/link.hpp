#pragma once

#include <functional>

#include "link/dialer.hpp"
#include "link/doorbells.hpp"
#include "link/wakeups.hpp"

namespace cudaring::link {

/// A consumer's counters, across all its producers. Each frame that was published to it is counted
/// in either `delivered` or `dropped`.
struct Counters {
  std::atomic<uint64_t> delivered = 0;
  std::atomic<uint64_t> dropped = 0;
  std::atomic<uint64_t> copied = 0;
  std::atomic<int64_t> latency_ns = no_time;
};

/// How a link ended.
struct Outcome {
  bool lost = false;
  std::string reason;                ///< Why the producer was lost.
  std::vector<uint64_t> unfinished;  ///< Frames that were taken, and may be torn.
};

/// A consumer's link to one producer: the socket, the doorbell, and the ways in which it can end.
/// The connection of each kind of ring has one, and guards its own members with `mutex` too.
class Link {
 public:
  /// Takes the socket, the page and the doorbell out of `admission`.
  /// @param on_stop Is called once, with `mutex` held, when the consumer stops taking frames.
  Link(Admission& admission, size_t page_bytes, std::shared_ptr<const Wakeups> its_wakeups,
       std::shared_ptr<Counters> its_counters, std::function<void()> on_stop);

  /// Readable when a message has come, or the producer has hung up.
  [[nodiscard]] int socket_fd() const;

  /// The producer has broken the protocol. Stops taking frames, and wakes the ConnectionTask.
  void mark_faulty(const std::string& reason);
  [[nodiscard]] bool is_faulty() const;

  /// Stops taking frames, and tells the producer.
  void leave();
  [[nodiscard]] bool has_left() const;

  /// Nothing until end().
  [[nodiscard]] std::optional<Outcome> outcome() const;

  // For the FrameConnection or PacketConnection that owns this link.

  struct State {
    bool is_taking = true;
    bool has_left = false;
    std::string fault;
    std::optional<Outcome> outcome;
  };
  [[nodiscard]] const State& state() const REQUIRES(mutex) { return state_; }
  [[nodiscard]] bool hung_up() const REQUIRES(mutex) { return socket_.hung_up(); }

  struct Received {
    Message message;
    std::vector<os::Fd> fds;  ///< At most one.
  };

  /// The next message that is specific to the kind of ring, if one has arrived. A Refusal
  /// (eviction) is thrown as a protocol violation, with the producer's reason as its text.
  [[nodiscard]] std::optional<Received> receive() REQUIRES(mutex);

  void stop_taking() REQUIRES(mutex);

  /// Records and returns the outcome. A hang-up counts as a loss unless the stream `is_complete`.
  Outcome end(bool is_complete, std::vector<uint64_t> unfinished = {}) REQUIRES(mutex);

  /// Call it only after the producer has hung up and every message has been read.
  void close_descriptors() REQUIRES(mutex);

  const uint64_t stream_id;
  const std::shared_ptr<const Wakeups> wakeups;
  const std::shared_ptr<Counters> counters;
  ConsumerDoorbell doorbell;
  mutable Mutex mutex;  ///< Never held across a blocking call.

 private:
  void say_goodbye() REQUIRES(mutex);

  const std::function<void()> on_stop_;
  os::Socket socket_ GUARDED_BY(mutex);
  State state_ GUARDED_BY(mutex);
  uint32_t skipped_messages_ GUARDED_BY(mutex) = 0;
  bool said_goodbye_ GUARDED_BY(mutex) = false;
  std::string cause_of_loss_ GUARDED_BY(mutex) = "it died";
};

}  // namespace cudaring::link
