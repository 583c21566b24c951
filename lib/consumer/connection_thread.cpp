#include "consumer/connection_thread.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/fail.hpp"
#include "base/probe.hpp"
#include "consumer/handshake.hpp"
#include "os/listener.hpp"

namespace cudaring::consumer {
namespace {

using namespace std::chrono_literals;
using Kind = ConsumerEvent::Kind;

constexpr auto retry_time = 20ms;
constexpr auto retry_time_after_garbage = 500ms;
constexpr auto watch_period = 1s;
constexpr auto pending_poll_time = 1ms;

/// A new socket has its permissions a moment after it appears.
constexpr auto permission_grace = 200ms;

/// How long a consumer that closes lets the producer's GPU finish a frame that is already lent.
constexpr auto closing_grace = 100ms;

ConsumerOptions completed(ConsumerOptions options) {
  check_limit("the length of the consumer's name", options.name.size(), limits::name_bytes,
              "bytes");
  check_limit("buffer-size", options.buffer_size, limits::slots, "frames");
  check_limit("max-held", options.max_held, limits::slots, "frames");
  if (options.buffer_size == 0 || options.max_held == 0) {
    fail(ErrorCode::invalid_argument, "buffer-size and max-held have to be at least 1");
  }
  if (options.delivery > Delivery::lossless || options.reconnect > Reconnect::always) {
    fail(ErrorCode::invalid_argument, "Unknown delivery or reconnect policy");
  }
  if (options.name.empty()) {
    const std::string_view program = program_invocation_short_name;
    options.name = fmt::format("{}[{}]", program.substr(0, limits::name_bytes - 16), getpid());
  }
  if (options.reconnect == Reconnect::automatic) {
    options.reconnect =
        options.delivery == Delivery::lossless ? Reconnect::never : Reconnect::on_loss;
  }
  return options;
}

std::string name_unfinished(const std::vector<uint64_t>& frames) {
  std::string text;
  for (const uint64_t sequence : frames) {
    text += fmt::format("{}{}", text.empty() ? ". Unfinished frames, which may be torn: " : ", ",
                        sequence);
  }
  return text;
}

}  // namespace

std::shared_ptr<ConnectionThread> ConnectionThread::start(ConsumerOptions options) {
  auto connector = std::make_shared<ConnectionThread>(std::move(options));
  connector->thread_.start("cudaring-link", [connector] {
    try {
      connector->run();
    } catch (const Error& error) {
      connector->give_up(error);
    } catch (const std::exception& error) {
      connector->give_up(Error(ErrorCode::system, error.what()));
    }
  });
  return connector;
}

ConnectionThread::ConnectionThread(ConsumerOptions options)
    : options_(completed(std::move(options))), address_(options_.address) {}

void ConnectionThread::give_up(const Error& error) {
  const std::scoped_lock lock(mutex_);
  failure_ = error;
  wakeups_->reader.signal();
}

void ConnectionThread::run() {
  for (Deadline deadline(options_.connection_timeout); wants_producer(); deadline = {}) {
    const std::shared_ptr<Connection> connection = connect(deadline);
    if (!connection) return;
    std::unique_lock lock(mutex_);
    live_ = connection;
    if (wants_producer()) unadopted_.push_back(connection);
    ++connections_;
    Connections outdated = remove_outdated_links();
    lock.unlock();
    abandon(std::exchange(outdated, {}));
    wakeups_->reader.signal();
    report({Kind::connected, connection->welcome().stream_id,
            fmt::format("Connected to the producer at {}", printable(options_.address))});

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

    if (connection->is_faulty()) pause(retry_time_after_garbage);
    // A lossless consumer's queue is never cut short, so it has one producer's frames at a time.
    while (options_.delivery == Delivery::lossless && wants_producer()) {
      if (const std::scoped_lock relock(mutex_); unadopted_.empty()) break;
      sleep(-1, {});
    }
  }
}

/// The queue goes on across producers. An ended one is dropped once it has no frames, or later ones
/// have filled the queue. The caller holds the mutex.
ConnectionThread::Connections ConnectionThread::remove_outdated_links() {
  const size_t length = terms().queue_length();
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

void ConnectionThread::abandon(const Connections& links) {
  for (const auto& connection : links) connection->leave();
}

/// Severs the connection, and says whether to look for the next producer.
bool ConnectionThread::goes_on_after(Connection& connection) {
  const bool lost = disconnect(connection).lost;
  if (options_.reconnect == Reconnect::never || connection.left() || leaving_) return false;
  if (lost || options_.reconnect == Reconnect::always) return true;

  // The reader may yet find garbage in what is queued, which turns this end into a loss.
  while (wants_producer() && !connection.is_faulty()) {
    sleep(-1, {});
    connection.unmap_discarded_slots();
  }
  if (!wants_producer() || connection.left()) return false;
  return disconnect(connection).lost;
}

std::shared_ptr<Connection> ConnectionThread::connect(Deadline deadline) {
  std::string absence;
  std::string garbage;  // Says more than the silence of a last, hurried try.
  Deadline forbidden_until;
  while (wants_producer()) {
    Timeout retry = retry_time;
    try {
      if (auto connection = try_connect(deadline, absence)) return connection;
      forbidden_until = {};
    } catch (const Error& error) {
      if (error.code() == ErrorCode::protocol) {
        garbage = error.what();
        retry = retry_time_after_garbage;
      } else if (error.code() == ErrorCode::address && !forbidden_until.passed() &&
                 !deadline.passed()) {
        forbidden_until = std::min(forbidden_until, Deadline(permission_grace));
      } else {
        throw;
      }
    }
    if (deadline.passed()) {
      const auto waited = std::chrono::ceil<std::chrono::milliseconds>(options_.connection_timeout);
      fail(ErrorCode::no_producer,
           "No producer at {} within {} ms: {}. Start one, or raise connection-timeout",
           options_.address, waited.count(), garbage.empty() ? absence : garbage);
    }
    pause(std::min(retry, deadline.remaining()));
  }
  return nullptr;
}

std::shared_ptr<Connection> ConnectionThread::try_connect(Deadline deadline, std::string& absence) {
  const Clocks asked = Clocks::now();
  os::FileId listener = os::FileId::of(address_.path());
  std::optional<os::Socket> socket =
      say_hello(address_, {.name = options_.name, .terms = terms()}, absence);
  while (socket && wants_producer()) {
    const short events = sleep(socket->fd(), std::min(deadline, Deadline(retry_time)));
    if (std::optional<os::Packet> packet = socket->receive(ring::max_message_bytes, 3)) {
      ring::Message answer = ring::decode(packet->bytes);
      check_not_refused(options_.address, answer);
      auto* const welcome = std::get_if<ring::Welcome>(&answer);
      if (!welcome) violation("it did not answer with a welcome");
      probe::step("consumer.welcomed");
      const int64_t offset_ns = clock_offset_ns(asked, welcome->clocks, Clocks::now());
      return std::make_shared<Connection>(std::move(*socket), std::move(*welcome),
                                          std::move(packet->fds), terms(), offset_ns, wakeups_,
                                          counters_);
    }
    if ((events & POLLHUP) != 0 || deadline.passed()) break;
    // One that is frozen may answer yet, so it is given up only for another at its address.
    const os::FileId now = os::FileId::of(address_.path());
    if (listener == os::FileId()) listener = now;  // It appeared just before the connection.
    if (now != listener && now != os::FileId()) break;
  }
  return nullptr;
}

void ConnectionThread::watch(Connection& connection) {
  Deadline next_look;
  while (!stopping_ && !connection.is_faulty()) {
    if (next_look == Deadline() && connection.watched()) next_look = Deadline(watch_period);
    Deadline wake = next_look;
    if (leaving_) {
      connection.leave();
      if (!connection.has_pending_frame()) return;
      wake = Deadline(pending_poll_time);
    }
    const short events = sleep(connection.socket().fd(), wake);
    if (events != 0) connection.read_messages();
    connection.unmap_discarded_slots();
    if ((events & POLLHUP) != 0) return;
    if (next_look.passed()) {
      connection.watch_timeline();
      next_look = {};
    }
  }
}

Connection::Outcome ConnectionThread::disconnect(Connection& connection) {
  Connection::Outcome outcome = connection.disconnect();
  {
    const std::scoped_lock lock(mutex_);
    live_.reset();
  }
  connection.unmap_discarded_slots();
  const std::string address = printable(options_.address);
  std::string message;
  if (outcome.lost) {
    message = fmt::format("Lost the producer at {}: {}", address, outcome.reason);
  } else {
    message = connection.left() ? fmt::format("Left the producer at {}", address)
                                : fmt::format("The producer at {} ended", address);
  }
  report({outcome.lost ? Kind::lost : Kind::disconnected, connection.welcome().stream_id,
          message + name_unfinished(outcome.unfinished), outcome.unfinished});
  return outcome;
}

Error ConnectionThread::loss_error(const Connection::Outcome& outcome) const {
  return {ErrorCode::producer_lost,
          fmt::format("Lost the producer at {}: {}. Set reconnect=on-loss to wait for the next one",
                      options_.address, outcome.reason)};
}

std::shared_ptr<Connection> ConnectionThread::adopt() {
  std::unique_lock lock(mutex_);
  if (unadopted_.empty()) {
    if (failure_) throw Error(*failure_);
    return nullptr;
  }
  const Connections outdated = remove_outdated_links();
  std::shared_ptr<Connection> connection = std::move(unadopted_.front());
  unadopted_.pop_front();
  lock.unlock();
  abandon(outdated);
  wakeups_->connector.signal();
  return connection;
}

void ConnectionThread::leave() {
  leaving_ = true;
  std::unique_lock lock(mutex_);
  Connections links = std::exchange(unadopted_, {});
  if (live_) links.push_back(live_);
  lock.unlock();
  abandon(links);
  wakeups_->connector.signal();
}

void ConnectionThread::stop() noexcept {
  const bool first = !stopping_.exchange(true);
  wakeups_->connector.signal();
  thread_.join();  // Even if not first: it may be closing the consumer from a callback.
  if (!first) return;
  never_throw([&] {
    leave();
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Connection> connection = live_;
    lock.unlock();
    if (!connection) return;
    for (const Deadline end(closing_grace); connection->has_pending_frame() && !end.passed();) {
      std::this_thread::sleep_for(200us);
    }
    disconnect(*connection);
  });
}

ConsumerStats ConnectionThread::stats() const {
  const std::scoped_lock lock(mutex_);
  return {.connected = live_ != nullptr,
          .delivered = counters_->delivered,
          .dropped = counters_->dropped,
          .copied = counters_->copied,
          .reconnects = connections_ > 0 ? connections_ - 1 : 0,
          .held = live_ ? live_->held() : 0,
          .latency_ns = counters_->latency_ns};
}

/// Returns what happened on `fd`. A wake-up ends it early.
short ConnectionThread::sleep(int fd, Deadline deadline) {
  std::array<pollfd, 2> fds{{{wakeups_->connector.fd(), POLLIN, 0}, {fd, POLLIN, 0}}};
  os::wait(fds, deadline);
  if (fds[0].revents != 0) wakeups_->connector.clear();
  return fds[1].revents;
}

void ConnectionThread::pause(Timeout time) {
  for (const Deadline end(time); wants_producer() && !end.passed();) sleep(-1, end);
}

void ConnectionThread::report(const ConsumerEvent& event) const {
  if (options_.on_event) never_throw([&] { options_.on_event(event); });
}

}  // namespace cudaring::consumer
