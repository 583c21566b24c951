#include "link/connection_thread.hpp"

#include "base/fail.hpp"

namespace cudaring::control {
namespace {

using namespace std::chrono_literals;
using Kind = ConsumerEvent::Kind;

/// No event tells when the producer's GPU has written a frame, so a consumer that leaves polls.
constexpr auto pending_poll_time = 1ms;

/// How long a consumer that closes lets the producer's GPU finish a frame that is already taken.
constexpr auto closing_grace = 100ms;

std::string name_unfinished(const std::vector<uint64_t>& frames) {
  std::string text;
  for (const uint64_t sequence : frames) {
    text += fmt::format("{}{}", text.empty() ? ". Unfinished frames, which may be torn: " : ", ",
                        sequence);
  }
  return text;
}

void leave_all(const std::deque<ConnectionThread::Connection>& connections) {
  for (const auto& connection : connections) connection->leave();
}

}  // namespace

std::shared_ptr<ConnectionThread> ConnectionThread::start(Options options) {
  auto self = std::make_shared<ConnectionThread>(std::move(options));
  self->thread_.start("cudaring-link", [self] {
    try {
      self->run();
    } catch (const Error& error) {
      self->give_up(error);
    } catch (const std::exception& error) {
      self->give_up(Error(ErrorCode::system, error.what()));
    }
  });
  return self;
}

ConnectionThread::ConnectionThread(Options options)
    : options_(std::move(options)),
      dialer_(os::Address(options_.address), options_.hello, wakeup(),
              [this] { return wants_producer(); }) {}

void ConnectionThread::run() {
  for (Timeout timeout = options_.connection_timeout;; timeout = forever) {
    Connection connection;
    const auto open = [&](Admission admission) {
      connection = options_.open(std::move(admission));
    };
    if (!dialer_.connect(timeout, open)) return;
    hand_over(connection);
    try {
      watch(*connection);
    } catch (const Error& error) {
      connection->mark_faulty(error.what());
      // A fault of this process's own, such as a lack of descriptors, would only come again.
      if (error.code() != ErrorCode::protocol) {
        disconnect(*connection);
        throw;
      }
    }
    if (stopping_ || !goes_on_after(*connection)) return;

    if (connection->is_faulty()) dialer_.pause(Dialer::retry_time_after_garbage);
    // A lossless consumer's queue is never cut short, so it has one producer's frames at a time.
    if (options_.hello.terms.lossless()) wait_for_adoption();
  }
}

/// Queues a new connection for the reader.
void ConnectionThread::hand_over(const Connection& connection) {
  Lock lock(mutex_);
  live_ = connection;
  if (wants_producer()) unadopted_.push_back(connection);
  ++connections_;
  Connections outdated = remove_outdated();
  lock.unlock();
  leave_all(std::exchange(outdated, {}));
  options_.wakeups->reader.signal();
  report({Kind::connected, connection->stream_id(),
          fmt::format("Connected to the producer at {}", printable(options_.address))});
}

/// A consumer's queue goes on across producers. So an ended connection is kept for the reader while
/// it has frames, and later connections have not filled the queue.
ConnectionThread::Connections ConnectionThread::remove_outdated() {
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
void ConnectionThread::watch(WatchedConnection& connection) {
  while (!stopping_ && !connection.is_faulty()) {
    Deadline wake = connection.do_chores();
    if (const std::vector<uint64_t> torn = connection.take_torn_frames(); !torn.empty()) {
      report({Kind::unfinished, connection.stream_id(),
              fmt::format("The producer at {} has lost the source of frames that it passed on{}",
                          printable(options_.address), name_unfinished(torn)),
              torn});
    }
    if (leaving_) {
      connection.leave();
      if (!connection.has_pending_frame()) return;
      wake = Deadline(pending_poll_time);
    }
    const short events =
        wakeup().sleep(wake, connection.socket_fd(), connection.wants_messages() ? POLLIN : 0);
    if (events != 0) connection.read_messages();
    if ((events & POLLHUP) != 0) return;
  }
}

/// Ends the connection, and says whether to look for the next producer.
bool ConnectionThread::goes_on_after(WatchedConnection& connection) {
  const bool lost = disconnect(connection).lost;
  if (options_.reconnect == Reconnect::never || connection.has_left() || leaving_) return false;
  if (lost || options_.reconnect == Reconnect::always) return true;

  // The reader may yet find garbage in what is queued, which turns this clean end into a loss.
  while (wants_producer() && !connection.is_faulty()) wakeup().sleep(connection.do_chores());
  if (!wants_producer() || connection.has_left()) return false;
  return disconnect(connection).lost;
}

void ConnectionThread::wait_for_adoption() {
  while (wants_producer()) {
    if (const Lock lock(mutex_); unadopted_.empty()) return;
    wakeup().sleep({});
  }
}

WatchedConnection::Outcome ConnectionThread::disconnect(WatchedConnection& connection) {
  WatchedConnection::Outcome outcome = connection.disconnect();
  {
    const Lock lock(mutex_);
    live_.reset();
  }
  connection.do_chores();
  const std::string address = printable(options_.address);
  std::string message;
  if (outcome.lost) {
    message = fmt::format("Lost the producer at {}: {}", address, outcome.reason);
  } else {
    message = connection.has_left() ? fmt::format("Left the producer at {}", address)
                                    : fmt::format("The producer at {} ended", address);
  }
  report({outcome.lost ? Kind::lost : Kind::disconnected, connection.stream_id(),
          message + name_unfinished(outcome.unfinished), outcome.unfinished});
  return outcome;
}

void ConnectionThread::give_up(const Error& error) {
  const Lock lock(mutex_);
  failure_ = error;
  options_.wakeups->reader.signal();
}

void ConnectionThread::report(const ConsumerEvent& event) const {
  if (options_.on_event) never_throw([&] { options_.on_event(event); });
}

// The rest runs on other threads.

ConnectionThread::Connection ConnectionThread::adopt() {
  Lock lock(mutex_);
  if (unadopted_.empty()) {
    if (failure_) throw Error(*failure_);
    return nullptr;
  }
  const Connections outdated = remove_outdated();
  Connection connection = std::move(unadopted_.front());
  unadopted_.pop_front();
  lock.unlock();
  leave_all(outdated);
  wakeup().signal();
  return connection;
}

void ConnectionThread::leave() {
  leaving_ = true;
  Lock lock(mutex_);
  Connections connections = std::exchange(unadopted_, {});
  if (live_) connections.push_back(live_);
  lock.unlock();
  leave_all(connections);
  wakeup().signal();
}

void ConnectionThread::stop() noexcept {
  const bool first = !stopping_.exchange(true);
  wakeup().signal();
  thread_.join();  // Every caller waits: the first may be the thread itself, in a callback.
  if (!first) return;
  never_throw([&] {
    leave();
    const Connection connection = snapshot().live;
    if (!connection) return;
    for (const Deadline end(closing_grace); connection->has_pending_frame() && !end.passed();) {
      std::this_thread::sleep_for(200us);
    }
    disconnect(*connection);
  });
}

ConnectionThread::Snapshot ConnectionThread::snapshot() const {
  const Lock lock(mutex_);
  return {live_, connections_ > 0 ? connections_ - 1 : 0};
}

}  // namespace cudaring::control
