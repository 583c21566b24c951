#pragma once

#include <functional>
#include <optional>

#include "link/event_queue.hpp"
#include "link/peer.hpp"
#include "os/wait.hpp"

namespace cudaring::link {

/// The state that the producer of any kind of ring has: the ring's memory, connecting and removing
/// consumers, waiting for them, and stopping. FrameProducerState and PacketProducerState each own
/// one, and guard their own members with `mutex` too.
class WritingEnd {
 public:
  /// Who may join.
  struct Access {
    uint32_t permissions;
    bool allow_lossless;
  };

  /// @param its_ring Starts with a RingHeader.
  WritingEnd(const std::string& address, Access access,
             std::shared_ptr<const os::SharedMemory> its_ring);

  // Producer documents these.
  void report_source(std::string_view state, std::string_view error);
  void count_source_faults(uint64_t mended_times, uint64_t discarded);
  void set_access(Access access);
  void set_interrupted(bool interrupted);
  [[nodiscard]] uint32_t num_consumers() const;
  Status wait_for_consumers(uint32_t count, Deadline deadline);
  bool drop_blocking_consumer(std::string_view reason);

  [[nodiscard]] Access access() const;

  /// Fills in the statistics that do not depend on the kind of ring.
  void add_stats(ProducerStats& stats) const REQUIRES(mutex);

  // Consumers. Only the control task admits and removes them.

  [[nodiscard]] uint64_t new_peer_id() { return ++last_peer_id_; }
  void add(Peer& peer) REQUIRES(mutex);

  /// Handles the consumer's Goodbye. False if it had already sent one.
  bool let_leave(Peer& peer) REQUIRES(mutex);

  /// Marks a consumer that has broken the protocol, for the control task to evict.
  void mark_faulty(Peer& peer, const Error& error) REQUIRES(mutex);

  /// Handles a failed send. A protocol error marks the consumer faulty. Other errors warn once.
  void note_send_error(Peer& peer, const Error& error) REQUIRES(mutex);

  /// Posts the events for a consumer that has hung up or is faulty. A faulty one is sent a Refusal.
  void remove(Peer& peer) REQUIRES(mutex);

  // Waiting for lossless consumers, which is the only time that a consumer holds its producer up.

  /// Calls `attempt` until it meets no Obstacle, or gives up with Status::timeout or
  /// Status::interrupted. Throws if the producer had already stopped. For one thread at a time.
  template <class Attempt>
  Status pace(Deadline deadline, Attempt attempt) {
    Obstacle obstacle = attempt();
    return obstacle ? wait_out(std::move(obstacle), deadline, std::ref(attempt)) : Status::ok;
  }

  /// Turns an obstacle into an interruption, while the application has interrupted all waits.
  [[nodiscard]] Obstacle unless_interrupted(Obstacle obstacle) const REQUIRES(mutex);

  /// Waits until the deadline, or until the set of consumers changes. False if interrupted.
  bool wait_for_change(Deadline deadline) REQUIRES(mutex);

  // Stopping.

  /// Makes every later call throw `reason`, and ends the waits. False if it had stopped before.
  bool stop(const Error& reason);
  [[nodiscard]] bool has_stopped() const REQUIRES(mutex) { return stopped_.has_value(); }
  void throw_if_stopped() const REQUIRES(mutex);

  const std::string printable_address;
  const uint64_t stream_id;
  const std::shared_ptr<const os::SharedMemory> ring;
  EventQueue events;
  mutable Mutex mutex;

 private:
  void stop_receiving(Peer& peer) REQUIRES(mutex);
  void notify_waiters();
  Status wait_out(Obstacle obstacle, Deadline deadline, const std::function<Obstacle()>& attempt);

  ConditionVariable changed_;      // Notified when consumers, `interrupted_` or `stopped_` change.
  const os::Wakeup pacer_wakeup_;  // Like `changed_`, for a thread that also polls a doorbell.
  bool interrupted_ GUARDED_BY(mutex) = false;
  std::optional<Error> stopped_ GUARDED_BY(mutex);
  Access access_ GUARDED_BY(mutex);
  uint32_t receiving_ GUARDED_BY(mutex) = 0;
  bool warned_of_send_error_ GUARDED_BY(mutex) = false;
  uint64_t last_peer_id_ = 0;

  int64_t paced_ns_ GUARDED_BY(mutex) = 0;
  int64_t paced_since_ns_ GUARDED_BY(mutex) = no_time;
  std::weak_ptr<Peer> blocker_ GUARDED_BY(mutex);  // Caused the last wait to time out.

  std::string source_state_ GUARDED_BY(mutex);
  std::string source_error_ GUARDED_BY(mutex);
  uint64_t source_errors_ GUARDED_BY(mutex) = 0;
  uint64_t source_mended_times_ GUARDED_BY(mutex) = 0;
  uint64_t source_discarded_ GUARDED_BY(mutex) = 0;
};

}  // namespace cudaring::link
