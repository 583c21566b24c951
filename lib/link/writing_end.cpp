#include "link/writing_end.hpp"

#include <random>

#include "base/fail.hpp"
#include "base/probe.hpp"
#include "base/scope_exit.hpp"
#include "link/acceptor.hpp"

namespace cudaring::link {
namespace {

using namespace std::chrono_literals;

/// A consumer that keeps up makes room sooner than the producer could fall asleep and be woken.
constexpr auto spin_time = 50us;

/// How often to try again in the rare waits that no doorbell ends.
constexpr auto poll_time = 5ms;

/// Sleeps until the obstacle may have gone. The peer's doorbell has been armed.
void sleep_on(const Obstacle& obstacle, const os::Wakeup& wakeup, Deadline deadline) {
  const ProducerDoorbell& doorbell = obstacle.peer->doorbell;
  const Deadline soon = std::min(deadline, Deadline(poll_time));
  probe::step("producer.paced");
  const bool rang =
      wakeup.sleep(obstacle.kind == Obstacle::Kind::socket ? soon : deadline, doorbell.fd()) != 0;
  // A closed doorbell stays readable. The consumer is dying, and the control task will remove it.
  if (rang && !doorbell.clear()) wakeup.sleep(std::min(deadline, Deadline(poll_time)));
}

uint64_t new_stream_id() {
  std::random_device random;
  return std::uniform_int_distribution<uint64_t>(1, INT64_MAX)(random);
}

WritingEnd::Access checked(WritingEnd::Access access) {
  if (access.permissions > 0777) {
    fail(ErrorCode::invalid_argument,
         "permissions is {}, over 0777. Write it in octal, as in 0660, or 0o660 in Python",
         access.permissions);
  }
  return access;
}

}  // namespace

WritingEnd::WritingEnd(const std::string& address, Access access,
                       std::shared_ptr<const os::SharedMemory> its_ring)
    : printable_address(printable(address)),
      stream_id(new_stream_id()),
      ring(std::move(its_ring)),
      access_(checked(access)) {}

void WritingEnd::report_source(std::string_view state, std::string_view error) {
  constexpr size_t error_bytes = 1000;  // So that a Report with the most consumers still fits.
  check_limit("the length of the source's state", state.size(), limits::name_bytes, "bytes");
  const Lock lock(mutex);
  source_state_ = printable(state);
  reinterpret_cast<RingHeader*>(ring->mapping.data())->set_source_state(state);
  if (error.empty()) return;
  source_error_ = printable(error.substr(0, error_bytes));
  ++source_errors_;
}

void WritingEnd::count_source_faults(uint64_t mended_times, uint64_t discarded) {
  const Lock lock(mutex);
  source_mended_times_ += mended_times;
  source_discarded_ += discarded;
}

void WritingEnd::set_access(Access access) {
  const Lock lock(mutex);
  access_ = checked(access);
  events.task().signal();  // The control task owns the socket.
}

WritingEnd::Access WritingEnd::access() const {
  const Lock lock(mutex);
  return access_;
}

void WritingEnd::add_stats(ProducerStats& stats) const {
  stats.stream_id = stream_id;
  stats.paced_ns = paced_ns_ + (paced_since_ns_ == no_time ? 0 : now_ns() - paced_since_ns_);
  stats.source_state = source_state_;
  stats.source_error = source_error_;
  stats.source_errors = source_errors_;
  stats.source_mended_times = source_mended_times_;
  stats.source_discarded = source_discarded_;
}

// Consumers.

uint32_t WritingEnd::num_consumers() const {
  const Lock lock(mutex);
  return stopped_ ? 0 : receiving_;
}

Status WritingEnd::wait_for_consumers(uint32_t count, Deadline deadline) {
  check_limit("the number of consumers to wait for", count, limits::consumers, "consumers");
  const Lock lock(mutex);
  while (receiving_ < count || stopped_) {
    if (interrupted_ || stopped_) return Status::interrupted;
    if (deadline.passed()) return Status::timeout;
    changed_.wait(mutex, deadline);
  }
  return Status::ok;
}

void WritingEnd::add(Peer& peer) {
  peer.is_receiving = true;
  ++receiving_;
  events.post({ProducerEvent::Kind::consumer_connected, peer.name});
  notify_waiters();
}

void WritingEnd::stop_receiving(Peer& peer) {
  if (std::exchange(peer.is_receiving, false)) --receiving_;
  notify_waiters();
}

bool WritingEnd::let_leave(Peer& peer) {
  if (std::exchange(peer.is_leaving, true)) return false;
  events.post({ProducerEvent::Kind::consumer_disconnected, peer.name, "it left"});
  stop_receiving(peer);
  return true;
}

void WritingEnd::mark_faulty(Peer& peer, const Error& error) {
  if (peer.fault.empty()) peer.fault = error.what();
  stop_receiving(peer);
  events.task().signal();
}

void WritingEnd::note_send_error(Peer& peer, const Error& error) {
  if (error.code() == ErrorCode::protocol) return mark_faulty(peer, error);
  if (!std::exchange(warned_of_send_error_, true))
    events.warn(fmt::format("Frames for \"{}\" are held up: {}", peer.name, error.what()),
                peer.name);
}

void WritingEnd::remove(Peer& peer) {
  const std::string who = fmt::format("Consumer \"{}\" of {}", peer.name, printable_address);
  if (!peer.fault.empty()) {
    send_refusal(peer.socket,
                 Error(ErrorCode::protocol, "it threw this consumer out, as " + peer.fault));
    events.warn(fmt::format("{} was thrown out: {}", who, peer.fault), peer.name);
  } else if (peer.paces()) {
    events.warn(who + " was lossless and died. The stream goes on without it", peer.name);
  }
  if (!peer.is_leaving) {
    events.post({ProducerEvent::Kind::consumer_disconnected, peer.name,
                 peer.fault.empty() ? "it died" : peer.fault});
  }
  stop_receiving(peer);
}

// Waiting for lossless consumers.

Status WritingEnd::wait_out(Obstacle obstacle, Deadline deadline,
                            const std::function<Obstacle()>& attempt) {
  {
    const Lock lock(mutex);
    if (obstacle.kind == Obstacle::Kind::stopped) throw_if_stopped();
    paced_since_ns_ = now_ns();
  }
  const ScopeExit count_time([&] {
    const Lock lock(mutex);
    paced_ns_ += now_ns() - std::exchange(paced_since_ns_, no_time);
    blocker_ = obstacle.peer;
  });
  const Deadline spin_end = std::min(deadline, Deadline(spin_time));
  const Peer* armed = nullptr;
  for (; obstacle; obstacle = attempt()) {
    if (obstacle.kind == Obstacle::Kind::interrupted || obstacle.kind == Obstacle::Kind::stopped) {
      return Status::interrupted;
    }
    if (deadline.passed()) return Status::timeout;
    if (!spin_end.passed()) {
      spin_until(Deadline(1us), [] { return false; });
    } else if (armed != obstacle.peer.get()) {
      // One more attempt follows before the sleep, in case the consumer has just made room.
      armed = obstacle.peer.get();
      armed->doorbell.arm();
    } else {
      sleep_on(obstacle, pacer_wakeup_, deadline);
      armed = nullptr;
    }
  }
  return Status::ok;
}

bool WritingEnd::drop_blocking_consumer(std::string_view reason) {
  std::shared_ptr<Peer> blocker;  // May be the last owner, so it is destroyed after unlocking.
  const Lock lock(mutex);
  blocker = std::exchange(blocker_, {}).lock();
  if (blocker) mark_faulty(*blocker, Error(ErrorCode::refused, std::string(reason)));
  return blocker != nullptr;
}

bool WritingEnd::wait_for_change(Deadline deadline) {
  if (!interrupted_) changed_.wait(mutex, deadline);
  return !interrupted_;
}

Obstacle WritingEnd::unless_interrupted(Obstacle obstacle) const {
  if (obstacle && interrupted_) obstacle.kind = Obstacle::Kind::interrupted;
  return obstacle;
}

void WritingEnd::notify_waiters() {
  changed_.notify_all();
  pacer_wakeup_.signal();
}

// Stopping.

void WritingEnd::set_interrupted(bool interrupted) {
  const Lock lock(mutex);
  interrupted_ = interrupted;
  notify_waiters();
}

bool WritingEnd::stop(const Error& reason) {
  const Lock lock(mutex);
  if (stopped_) return false;
  stopped_ = reason;
  notify_waiters();
  return true;
}

void WritingEnd::throw_if_stopped() const {
  if (stopped_) throw Error(*stopped_);
}

}  // namespace cudaring::link
