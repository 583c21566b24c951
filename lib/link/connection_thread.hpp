#pragma once

#include <deque>

#include "base/fail.hpp"
#include "cudaring/consumer.hpp"
#include "link/link.hpp"
#include "os/thread.hpp"

namespace cudaring::link {

/// The options that a consumer of any kind of ring has.
struct ReadingOptions {
  std::string address;
  Hello hello;
  Timeout connection_timeout{};
  Reconnect reconnect = Reconnect::automatic;
  Timeout busy_poll{};
  std::function<void(const ConsumerEvent&)> on_event;
  GroupMember member;
};

/// Validates the options, and fills in the default name and the automatic reconnect policy.
ReadingOptions completed(ReadingOptions options);

// The events that are passed to the application's on_event.
ConsumerEvent connected_event(const std::string& address, const Link& link);
ConsumerEvent torn_event(const std::string& address, const Link& link, std::vector<uint64_t> torn);
ConsumerEvent ended_event(const std::string& address, const Link& link, const Outcome& outcome);

/// A consumer's background thread. It connects to a producer, monitors it, and reconnects when it
/// disconnects. No frame passes through this thread. It makes no CUDA call, so it can unblock a
/// stream that waits for a dead producer while every other thread is stuck behind that stream.
///
/// `Connection` is FrameConnection or PacketConnection. FrameConnection documents the interface.
template <class Connection>
class ConnectionThread {
 public:
  /// The thread keeps `self` until it ends.
  static void start(const std::shared_ptr<ConnectionThread>& self);

  explicit ConnectionThread(ReadingOptions options)
      : wakeups(std::make_shared<Wakeups>(options.member)),
        options_(completed(std::move(options))),
        dialer_(os::Address(options_.address), options_.hello, wakeup(),
                [this] { return wants_producer(); }) {}

  [[nodiscard]] const ReadingOptions& options() const { return options_; }

  /// Hands the reader the oldest connection that it has not adopted yet, or null. Once the thread
  /// has failed and no connection is left, this throws the thread's error.
  std::shared_ptr<Connection> adopt();

  /// Has the thread leave the producer, and end once the frames that were taken are written.
  void leave();

  /// Leaves the producer, unblocks every CUDA stream that waits for it, and ends the thread.
  void stop() noexcept;

  struct Snapshot {
    std::shared_ptr<Connection> live;  ///< Null between producers.
    uint64_t reconnects = 0;
  };
  [[nodiscard]] Snapshot snapshot() const;

  const std::shared_ptr<const Wakeups> wakeups;
  const std::shared_ptr<Counters> counters = std::make_shared<Counters>();

 private:
  using Connections = std::deque<std::shared_ptr<Connection>>;

  /// No event tells when the producer's GPU has written a frame, so a consumer that leaves polls.
  static constexpr std::chrono::milliseconds pending_poll_time{1};

  /// How long a consumer that closes lets the producer's GPU finish a frame that is already taken.
  static constexpr std::chrono::milliseconds closing_grace{100};

  static void leave_all(const Connections& connections) {
    for (const auto& connection : connections) connection->link.leave();
  }

  [[nodiscard]] bool wants_producer() const { return !leaving_ && !stopping_; }
  [[nodiscard]] const os::Wakeup& wakeup() const { return wakeups->connection_thread; }

  void run();
  void hand_over(const std::shared_ptr<Connection>& connection);
  [[nodiscard]] Connections remove_outdated() REQUIRES(mutex_);
  void watch(Connection& connection);
  bool goes_on_after(Connection& connection);
  void wait_for_adoption();
  Outcome disconnect(Connection& connection);
  void give_up(const Error& error);
  void report(const ConsumerEvent& event) const;

  const ReadingOptions options_;
  const Dialer dialer_;
  std::atomic<bool> leaving_ = false;
  std::atomic<bool> stopping_ = false;
  os::CallbackThread thread_;

  mutable Mutex mutex_;  // Taken before a connection's own.
  std::shared_ptr<Connection> live_ GUARDED_BY(mutex_);
  Connections unadopted_ GUARDED_BY(mutex_);  // Oldest first. Only the last may be live.
  std::optional<Error> failure_ GUARDED_BY(mutex_);
  uint64_t connections_ GUARDED_BY(mutex_) = 0;
};

template <class Connection>
void ConnectionThread<Connection>::start(const std::shared_ptr<ConnectionThread>& self) {
  self->thread_.start("cudaring-link", [self] {
    try {
      self->run();
    } catch (const Error& error) {
      self->give_up(error);
    } catch (const std::exception& error) {
      self->give_up(Error(ErrorCode::system, error.what()));
    }
  });
}

template <class Connection>
void ConnectionThread<Connection>::run() {
  for (Timeout timeout = options_.connection_timeout;; timeout = forever) {
    std::shared_ptr<Connection> connection;
    const auto open = [&](Admission admission) {
      connection = std::make_shared<Connection>(std::move(admission), options_.hello.terms, wakeups,
                                                counters);
    };
    if (!dialer_.connect(timeout, open)) return;
    hand_over(connection);
    try {
      watch(*connection);
    } catch (const Error& error) {
      connection->link.mark_faulty(error.what());
      // A local error, such as running out of descriptors, would recur, so do not reconnect.
      if (error.code() != ErrorCode::protocol) {
        disconnect(*connection);
        throw;
      }
    }
    if (stopping_ || !goes_on_after(*connection)) return;

    if (connection->link.is_faulty()) dialer_.pause(Dialer::retry_time_after_garbage);
    // A lossless consumer's queue is never cut short, so it has one producer's frames at a time.
    if (options_.hello.terms.lossless()) wait_for_adoption();
  }
}

/// Queues a new connection for the reader.
template <class Connection>
void ConnectionThread<Connection>::hand_over(const std::shared_ptr<Connection>& connection) {
  Lock lock(mutex_);
  live_ = connection;
  if (wants_producer()) unadopted_.push_back(connection);
  ++connections_;
  Connections outdated = remove_outdated();
  lock.unlock();
  leave_all(std::exchange(outdated, {}));
  wakeups->reader.signal();
  report(connected_event(options_.address, connection->link));
}

/// A consumer's queue spans producers. So an ended connection is kept while it still has frames and
/// newer connections have not filled the queue. Removes and returns the other connections.
template <class Connection>
auto ConnectionThread<Connection>::remove_outdated() -> Connections {
  const size_t length = options_.hello.terms.queue_length();
  Connections kept;
  Connections outdated;
  size_t newer = 0;
  for (auto connection = unadopted_.rbegin(); connection != unadopted_.rend(); ++connection) {
    const size_t frames = (*connection)->queued();
    (kept.empty() || (frames > 0 && newer < length) ? kept : outdated).push_front(*connection);
    newer += frames;
  }
  unadopted_ = std::move(kept);
  return outdated;
}

/// Returns once the connection has to end.
template <class Connection>
void ConnectionThread<Connection>::watch(Connection& connection) {
  while (!stopping_ && !connection.link.is_faulty()) {
    Deadline wake = connection.do_chores();
    if (const std::vector<uint64_t> torn = connection.take_torn_frames(); !torn.empty())
      report(torn_event(options_.address, connection.link, torn));
    if (leaving_) {
      connection.link.leave();
      if (!connection.has_pending_frame()) return;
      wake = Deadline(pending_poll_time);
    }
    const short events =
        wakeup().sleep(wake, connection.link.socket_fd(), connection.wants_messages() ? POLLIN : 0);
    if (events != 0) connection.read_messages();
    if ((events & POLLHUP) != 0) return;
  }
}

/// Ends the connection, and says whether to look for the next producer.
template <class Connection>
bool ConnectionThread<Connection>::goes_on_after(Connection& connection) {
  const bool lost = disconnect(connection).lost;
  if (options_.reconnect == Reconnect::never || connection.link.has_left() || leaving_)
    return false;
  if (lost || options_.reconnect == Reconnect::always) return true;

  // The reader may still find a queued frame corrupt, which turns this clean end into a loss.
  while (wants_producer() && !connection.link.is_faulty()) wakeup().sleep(connection.do_chores());
  if (!wants_producer() || connection.link.has_left()) return false;
  return disconnect(connection).lost;
}

template <class Connection>
void ConnectionThread<Connection>::wait_for_adoption() {
  while (wants_producer()) {
    if (const Lock lock(mutex_); unadopted_.empty()) return;
    wakeup().sleep({});
  }
}

template <class Connection>
Outcome ConnectionThread<Connection>::disconnect(Connection& connection) {
  Outcome outcome = connection.disconnect();
  {
    const Lock lock(mutex_);
    live_.reset();
  }
  connection.do_chores();
  report(ended_event(options_.address, connection.link, outcome));
  return outcome;
}

template <class Connection>
void ConnectionThread<Connection>::give_up(const Error& error) {
  const Lock lock(mutex_);
  failure_ = error;
  wakeups->reader.signal();
}

template <class Connection>
void ConnectionThread<Connection>::report(const ConsumerEvent& event) const {
  if (options_.on_event) never_throw([&] { options_.on_event(event); });
}

// The rest runs on other threads.

template <class Connection>
std::shared_ptr<Connection> ConnectionThread<Connection>::adopt() {
  Lock lock(mutex_);
  if (unadopted_.empty()) {
    if (failure_) throw Error(*failure_);
    return nullptr;
  }
  const Connections outdated = remove_outdated();
  std::shared_ptr<Connection> connection = std::move(unadopted_.front());
  unadopted_.pop_front();
  lock.unlock();
  leave_all(outdated);
  wakeup().signal();
  return connection;
}

template <class Connection>
void ConnectionThread<Connection>::leave() {
  leaving_ = true;
  Lock lock(mutex_);
  Connections connections = std::exchange(unadopted_, {});
  if (live_) connections.push_back(live_);
  lock.unlock();
  leave_all(connections);
  wakeup().signal();
}

template <class Connection>
void ConnectionThread<Connection>::stop() noexcept {
  const bool first = !stopping_.exchange(true);
  wakeup().signal();
  thread_.join();  // Every caller joins: the first may be the thread itself, in a callback.
  if (!first) return;
  never_throw([&] {
    leave();
    const auto connection = snapshot().live;
    if (!connection) return;
    for (const Deadline end(closing_grace); connection->has_pending_frame() && !end.passed();) {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    disconnect(*connection);
  });
}

template <class Connection>
auto ConnectionThread<Connection>::snapshot() const -> Snapshot {
  const Lock lock(mutex_);
  return {live_, connections_ > 0 ? connections_ - 1 : 0};
}

}  // namespace cudaring::link
