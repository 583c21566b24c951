#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "base/mutex.hpp"
#include "cudaring/consumer.hpp"
#include "os/thread.hpp"
#include "link/dialer.hpp"
#include "link/wakeups.hpp"
#include "link/watched_connection.hpp"

namespace cudaring::control {

/// A consumer's own thread, for a ring of any kind. It finds a producer, watches it, and looks for
/// the next one when it goes. No frame passes through it. It makes no CUDA call, so it can free a
/// stream that waits for a dead producer while every other thread is stuck behind that stream.
class ConnectionThread {
 public:
  using Connection = std::shared_ptr<WatchedConnection>;

  struct Options {
    std::string address;
    ring::Hello hello;
    Timeout connection_timeout;  ///< For the first producer.
    Reconnect reconnect;         ///< Not Reconnect::automatic.
    std::function<void(const ConsumerEvent&)> on_event;
    std::shared_ptr<const Wakeups> wakeups;
    /// Makes the connection of this kind of ring, or throws a violation.
    std::function<Connection(Admission)> open;
  };

  static std::shared_ptr<ConnectionThread> start(Options options);
  explicit ConnectionThread(Options options);

  /// Hands the reader the oldest connection that it has not had yet, or null. Once the thread has
  /// given up, this throws the reason.
  Connection adopt();

  /// Has the thread leave the producer, and end once the frames that were taken are written.
  void leave();

  /// Leaves the producer, frees every stream that waits for it, and ends the thread.
  void stop() noexcept;

  struct Snapshot {
    Connection live;  ///< Null between producers.
    uint64_t reconnects = 0;
  };
  [[nodiscard]] Snapshot snapshot() const;

 private:
  using Connections = std::deque<Connection>;

  [[nodiscard]] bool wants_producer() const { return !leaving_ && !stopping_; }
  [[nodiscard]] const os::Wakeup& wakeup() const { return options_.wakeups->connection_thread; }

  void run();
  void hand_over(const Connection& connection);
  [[nodiscard]] Connections remove_outdated() REQUIRES(mutex_);
  void watch(WatchedConnection& connection);
  bool goes_on_after(WatchedConnection& connection);
  void wait_for_adoption();
  WatchedConnection::Outcome disconnect(WatchedConnection& connection);
  void give_up(const Error& error);
  void report(const ConsumerEvent& event) const;

  const Options options_;
  const Dialer dialer_;
  std::atomic<bool> leaving_ = false;
  std::atomic<bool> stopping_ = false;
  os::CallbackThread thread_;

  mutable Mutex mutex_;  // Taken before a connection's own.
  Connection live_ GUARDED_BY(mutex_);
  Connections unadopted_ GUARDED_BY(mutex_);  // Oldest first. Only the last may be live.
  std::optional<Error> failure_ GUARDED_BY(mutex_);
  uint64_t connections_ GUARDED_BY(mutex_) = 0;
};

}  // namespace cudaring::control
