#pragma once

#include <deque>
#include <thread>

#include "base/fail.hpp"
#include "cudaring/consumer.hpp"
#include "link/consumer_events.hpp"
#include "link/link.hpp"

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

/// A consumer's background work. It connects to a producer, monitors it, and reconnects when it
/// disconnects. No frame passes through this task. It makes no CUDA call and runs no on_event, so
/// it can unblock a stream that waits for a dead producer while other threads are stuck behind it.
///
/// `Connection` is FrameConnection or PacketConnection. FrameConnection documents the interface.
template <class Connection>
class ConnectionTask {
 public:
  /// The task keeps `self` until stop().
  static void start(const std::shared_ptr<ConnectionTask>& self);

  explicit ConnectionTask(ReadingOptions options)
      : wakeups(std::make_shared<Wakeups>(options.member)),
        options_(completed(std::move(options))),
        dialer_(os::Address(options_.address), options_.hello),
        events_(options_.on_event, task()) {}

  [[nodiscard]] const ReadingOptions& options() const { return options_; }

  /// Hands the reader the oldest connection that it has not adopted yet, or null. Once the task
  /// has failed and no connection is left, this throws the task's error.
  std::shared_ptr<Connection> adopt();

  /// Has the task leave the producer, and end once the frames that were taken are written.
  void leave();

  /// Leaves the producer, unblocks every CUDA stream that waits for it, and ends the task.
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

  enum class Phase : uint8_t {
    resting,    ///< Before the first producer, and between two.
    dialing,    ///< Looking for a producer.
    watching,   ///< Connected.
    lingering,  ///< The producer ended cleanly, but the reader may still find a frame corrupt.
    done,
  };

  /// No event tells when the producer's GPU has written a frame, so a consumer that leaves polls.
  static constexpr std::chrono::milliseconds pending_poll_time{1};

  /// How long a consumer that closes lets the producer's GPU finish a frame that is already taken.
  static constexpr std::chrono::milliseconds closing_grace{100};

  static void leave_all(const Connections& connections) {
    for (const auto& connection : connections) connection->link.leave();
  }

  [[nodiscard]] bool wants_producer() const { return !leaving_ && !stopping_; }
  [[nodiscard]] const os::Task& task() const { return wakeups->connection_task; }

  Deadline take_turn();
  Deadline enter(Phase phase);

  // A turn in each phase.
  Deadline rest();
  Deadline dial();
  Deadline watch(Connection& connection);
  Deadline linger(Connection& connection);

  void hand_over(const std::shared_ptr<Connection>& connection);
  [[nodiscard]] Connections remove_outdated() REQUIRES(mutex_);
  std::optional<Deadline> tend(Connection& connection);
  Deadline reconnect_after(const Connection& connection);
  Outcome disconnect(Connection& connection);
  void give_up(const Error& error);

  const ReadingOptions options_;
  Dialer dialer_;
  ConsumerEvents events_;
  std::atomic<bool> leaving_ = false;
  std::atomic<bool> stopping_ = false;

  // For the turns, and for stop() after the last of them.
  Phase phase_ = Phase::resting;
  std::shared_ptr<Connection> connection_;  // The newest, until the next search begins.
  Deadline next_search_{Timeout(0)};

  mutable Mutex mutex_;  // Taken before a connection's own.
  std::shared_ptr<Connection> live_ GUARDED_BY(mutex_);
  Connections unadopted_ GUARDED_BY(mutex_);  // Oldest first. Only the last may be live.
  std::optional<Error> failure_ GUARDED_BY(mutex_);
  uint64_t connections_ GUARDED_BY(mutex_) = 0;
};

template <class Connection>
void ConnectionTask<Connection>::start(const std::shared_ptr<ConnectionTask>& self) {
  self->events_.start(self);
  try {
    self->task().start([self] { return self->take_turn(); });
  } catch (...) {
    self->events_.finish();
    throw;
  }
}

template <class Connection>
Deadline ConnectionTask<Connection>::take_turn() {
  // A copy, so that the connection outlasts the turn that drops it.
  const std::shared_ptr<Connection> connection = connection_;
  try {
    switch (phase_) {
      case Phase::resting: return rest();
      case Phase::dialing: return dial();
      case Phase::watching: return watch(*connection);
      case Phase::lingering: return linger(*connection);
      case Phase::done: return {};
    }
  } catch (const Error& error) {
    give_up(error);
  } catch (const std::exception& error) {
    give_up(Error(ErrorCode::system, error.what()));
  }
  return enter(Phase::done);
}

/// Returns the deadline for the phase's first turn.
template <class Connection>
Deadline ConnectionTask<Connection>::enter(Phase phase) {
  phase_ = phase;
  if (phase == Phase::done) dialer_.hang_up();
  if (phase == Phase::done || phase == Phase::dialing) connection_.reset();
  return Deadline(Timeout(0));
}

template <class Connection>
Deadline ConnectionTask<Connection>::rest() {
  if (!wants_producer()) return enter(Phase::done);
  if (!next_search_.passed()) return next_search_;
  if (!events_.all_handled()) return {};
  // A lossless consumer's queue is never cut short, so it has one producer's frames at a time.
  if (const Lock lock(mutex_); options_.hello.terms.lossless() && !unadopted_.empty()) return {};
  dialer_.begin(connection_ ? forever : options_.connection_timeout);
  return enter(Phase::dialing);
}

template <class Connection>
Deadline ConnectionTask<Connection>::dial() {
  if (!wants_producer()) return enter(Phase::done);
  const auto open = [&](Admission admission) {
    connection_ =
        std::make_shared<Connection>(std::move(admission), options_.hello.terms, wakeups, counters);
  };
  if (!dialer_.advance(open)) {
    task().watch(dialer_.fd());
    return dialer_.next_step();
  }
  hand_over(connection_);
  return enter(Phase::watching);
}

/// Queues a new connection for the reader.
template <class Connection>
void ConnectionTask<Connection>::hand_over(const std::shared_ptr<Connection>& connection) {
  Lock lock(mutex_);
  live_ = connection;
  if (wants_producer()) unadopted_.push_back(connection);
  ++connections_;
  Connections outdated = remove_outdated();
  lock.unlock();
  leave_all(std::exchange(outdated, {}));
  wakeups->reader.signal();
  events_.post(connected_event(options_.address, connection->link));
}

/// A consumer's queue spans producers. So an ended connection is kept while it still has frames and
/// newer connections have not filled the queue. Removes and returns the other connections.
template <class Connection>
auto ConnectionTask<Connection>::remove_outdated() -> Connections {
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

template <class Connection>
Deadline ConnectionTask<Connection>::watch(Connection& connection) {
  try {
    if (const std::optional<Deadline> next = tend(connection)) return *next;
  } catch (const Error& error) {
    connection.link.mark_faulty(error.what());
    // A local error, such as running out of descriptors, would recur, so do not reconnect.
    if (error.code() != ErrorCode::protocol) {
      disconnect(connection);
      throw;
    }
  }
  const bool lost = disconnect(connection).lost;
  if (options_.reconnect == Reconnect::never || connection.link.has_left())
    return enter(Phase::done);
  if (lost || options_.reconnect == Reconnect::always) return reconnect_after(connection);
  return enter(Phase::lingering);
}

/// Reads the messages and does the chores. Returns when that is due again, or nothing if the
/// connection has to end.
template <class Connection>
std::optional<Deadline> ConnectionTask<Connection>::tend(Connection& connection) {
  const auto wanted_events = [&]() -> short { return connection.wants_messages() ? POLLIN : 0; };
  pollfd socket{connection.link.socket_fd(), wanted_events(), 0};
  os::wait({&socket, 1}, Deadline(Timeout(0)));
  if (socket.revents != 0) connection.read_messages();
  if ((socket.revents & POLLHUP) != 0 || connection.link.is_faulty()) return std::nullopt;

  Deadline next = connection.do_chores();
  if (events_.all_handled()) {
    if (std::vector<uint64_t> torn = connection.take_torn_frames(); !torn.empty())
      events_.post(torn_event(options_.address, connection.link, std::move(torn)));
  }
  if (leaving_) {
    connection.link.leave();
    if (!connection.has_pending_frame()) return std::nullopt;
    next = Deadline(pending_poll_time);
  }
  task().watch(socket.fd, wanted_events());
  return next;
}

/// A corrupt frame in the queue turns the clean end into a loss.
template <class Connection>
Deadline ConnectionTask<Connection>::linger(Connection& connection) {
  if (!wants_producer()) return enter(Phase::done);
  if (!connection.link.is_faulty()) return connection.do_chores();
  if (connection.link.has_left() || !disconnect(connection).lost) return enter(Phase::done);
  return reconnect_after(connection);
}

template <class Connection>
Deadline ConnectionTask<Connection>::reconnect_after(const Connection& connection) {
  if (connection.link.is_faulty()) next_search_ = Deadline(Dialer::retry_time_after_garbage);
  return enter(Phase::resting);
}

template <class Connection>
Outcome ConnectionTask<Connection>::disconnect(Connection& connection) {
  Outcome outcome = connection.disconnect();
  {
    const Lock lock(mutex_);
    live_.reset();
  }
  connection.do_chores();
  events_.post(ended_event(options_.address, connection.link, outcome));
  return outcome;
}

template <class Connection>
void ConnectionTask<Connection>::give_up(const Error& error) {
  const Lock lock(mutex_);
  failure_ = error;
  wakeups->reader.signal();
}

// The rest runs on other threads.

template <class Connection>
std::shared_ptr<Connection> ConnectionTask<Connection>::adopt() {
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
  task().signal();
  return connection;
}

template <class Connection>
void ConnectionTask<Connection>::leave() {
  leaving_ = true;
  Lock lock(mutex_);
  Connections connections = std::exchange(unadopted_, {});
  if (live_) connections.push_back(live_);
  lock.unlock();
  leave_all(connections);
  task().signal();
}

template <class Connection>
void ConnectionTask<Connection>::stop() noexcept {
  const bool first = !stopping_.exchange(true);
  task().finish();
  if (!first) return events_.finish();  // The first caller may be on_event, which is waited for.
  never_throw([&] {
    enter(Phase::done);
    leave();
    const auto connection = snapshot().live;
    if (!connection) return;
    for (const Deadline end(closing_grace); connection->has_pending_frame() && !end.passed();) {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    disconnect(*connection);
  });
  never_throw([&] { events_.flush(); });  // Last, since on_event may be waiting for a stream.
}

template <class Connection>
auto ConnectionTask<Connection>::snapshot() const -> Snapshot {
  const Lock lock(mutex_);
  return {live_, connections_ > 0 ? connections_ - 1 : 0};
}

}  // namespace cudaring::link
