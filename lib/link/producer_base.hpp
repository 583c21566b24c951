#pragma once

#include <optional>

#include "base/mutex.hpp"
#include "link/event_queue.hpp"
#include "link/peer.hpp"
#include "link/stats.hpp"

namespace cudaring::control {

/// What the application's threads and the control thread share, for a ring of any kind: the mutex,
/// the waits for consumers, and how the producer stops. Each kind has its own subclass.
/// Thread-safe.
class ProducerBase {
 public:
  /// Who may join.
  struct Access {
    uint32_t permissions;
    bool allow_lossless;
  };

  ProducerBase(std::string address, Access access);
  ProducerBase(const ProducerBase&) = delete;
  ProducerBase& operator=(const ProducerBase&) = delete;
  virtual ~ProducerBase() = default;

  [[nodiscard]] uint64_t stream_id() const { return stream_id_; }
  [[nodiscard]] EventQueue& events() { return events_; }

  // As on a Producer.
  void report_source(std::string_view state, std::string_view error);
  void count_source_faults(uint64_t mended_times, uint64_t discarded);
  void set_access(Access access);
  [[nodiscard]] Access access() const;

  // Consumers. Only the control thread admits and removes them.

  [[nodiscard]] uint64_t new_peer_id() { return ++last_peer_id_; }
  [[nodiscard]] virtual Peers peers() const = 0;
  /// The consumer has said goodbye.
  virtual void let_leave(Peer& peer) = 0;
  /// The consumer has broken the protocol, and tend() will throw it out.
  virtual void mark_faulty(Peer& peer, const Error& error) = 0;
  /// Removes the consumer if it has hung up or is faulty. Otherwise sends it what had to wait, and
  /// says whether some of that has to wait longer.
  [[nodiscard]] virtual bool tend(Peer& peer, bool hung_up) = 0;
  /// The consumers are hung up on when the result is destroyed.
  [[nodiscard]] virtual Peers remove_consumers() = 0;

  [[nodiscard]] uint32_t num_consumers() const;
  Status wait_for_consumers(uint32_t count, Deadline deadline);

  // Waiting for lossless consumers. See pacer.hpp.

  /// Signalled when an Obstacle may have gone in another way than by a consumer taking a frame.
  [[nodiscard]] const os::Wakeup& pacer_wakeup() const { return pacer_wakeup_; }

  /// These two enclose such a wait, for the stats.
  void begin_pacing();
  /// `blocker` is the consumer that is still in the way, if the wait has timed out.
  void end_pacing(const std::shared_ptr<Peer>& blocker);

  /// See Producer::drop_blocking_consumer().
  bool drop_blocking_consumer(std::string_view reason);

  // Stopping.

  void set_interrupted(bool interrupted);

  /// Makes every later call throw `reason`, and ends the waits. False if it had stopped before.
  bool stop(const Error& reason);
  /// The same, for a producer that the application closes.
  bool stop();
  /// Stops, hangs up on the consumers and tells the application. For the control thread.
  void shut_down(const Error& error);

  /// Throws the reason for stopping, once there is one.
  void check_running() const;

  /// Tells the consumers why the producer is about to hang up, unless `reason` is empty.
  void send_failure(std::string_view reason) const;

 protected:
  [[nodiscard]] virtual uint32_t count_receiving() const REQUIRES(mutex_) = 0;
  [[nodiscard]] virtual ring::RingHeader& ring_header() const = 0;

  void throw_if_stopped() const REQUIRES(mutex_);
  [[nodiscard]] Obstacle unless_interrupted(Obstacle obstacle) const REQUIRES(mutex_);
  /// Fills in the statistics that this class keeps.
  void add_own_stats(ring::RingReport& report) const REQUIRES(mutex_);
  void notify_waiters();

  EventQueue events_;
  mutable Mutex mutex_;
  ConditionVariable changed_;  // Of the consumers, `interrupted_` or `stopped_`.
  bool interrupted_ GUARDED_BY(mutex_) = false;
  std::optional<Error> stopped_ GUARDED_BY(mutex_);

 private:
  const std::string address_;
  const uint64_t stream_id_;
  const os::Wakeup pacer_wakeup_;
  int64_t paced_ns_ GUARDED_BY(mutex_) = 0;
  int64_t paced_since_ns_ GUARDED_BY(mutex_) = no_time;
  std::weak_ptr<Peer> blocker_ GUARDED_BY(mutex_);
  Access access_ GUARDED_BY(mutex_);
  std::string source_state_ GUARDED_BY(mutex_);
  std::string source_error_ GUARDED_BY(mutex_);
  uint64_t source_errors_ GUARDED_BY(mutex_) = 0;
  uint64_t source_mended_times_ GUARDED_BY(mutex_) = 0;
  uint64_t source_discarded_ GUARDED_BY(mutex_) = 0;
  uint64_t last_peer_id_ = 0;
};

}  // namespace cudaring::control
