#include "link/producer_base.hpp"

#include <random>

#include "base/fail.hpp"
#include "link/acceptor.hpp"
#include "link/options.hpp"

namespace cudaring::control {
namespace {

uint64_t new_stream_id() {
  std::random_device random;
  return std::uniform_int_distribution<uint64_t>(1, INT64_MAX)(random);
}

}  // namespace

ProducerBase::ProducerBase(std::string address, Access access)
    : address_(std::move(address)), stream_id_(new_stream_id()), access_(access) {}

void ProducerBase::report_source(std::string_view state, std::string_view error) {
  constexpr size_t error_bytes = 1000;  // So a report still fits with the most consumers.
  check_limit("the length of the source's state", state.size(), limits::name_bytes, "bytes");
  const Lock lock(mutex_);
  source_state_ = printable(state);
  ring_header().set_source_state(state);
  if (error.empty()) return;
  source_error_ = printable(error.substr(0, error_bytes));
  ++source_errors_;
}

void ProducerBase::count_source_faults(uint64_t mended_times, uint64_t discarded) {
  const Lock lock(mutex_);
  source_mended_times_ += mended_times;
  source_discarded_ += discarded;
}

void ProducerBase::set_access(Access access) {
  ring::check_permissions(access.permissions);
  const Lock lock(mutex_);
  access_ = access;
  events_.wakeup().signal();  // The control thread owns the socket.
}

ProducerBase::Access ProducerBase::access() const {
  const Lock lock(mutex_);
  return access_;
}

void ProducerBase::add_own_stats(ring::RingReport& report) const {
  report.stream_id = stream_id_;
  report.paced_ns = paced_ns_ + (paced_since_ns_ == no_time ? 0 : now_ns() - paced_since_ns_);
  report.source_state = source_state_;
  report.source_error = source_error_;
  report.source_errors = source_errors_;
  report.source_mended_times = source_mended_times_;
  report.source_discarded = source_discarded_;
}

uint32_t ProducerBase::num_consumers() const {
  const Lock lock(mutex_);
  return count_receiving();
}

Status ProducerBase::wait_for_consumers(uint32_t count, Deadline deadline) {
  check_limit("the number of consumers to wait for", count, limits::consumers, "consumers");
  const Lock lock(mutex_);
  while (count_receiving() < count) {
    if (interrupted_ || stopped_) return Status::interrupted;
    if (deadline.passed()) return Status::timeout;
    changed_.wait(mutex_, deadline);
  }
  return Status::ok;
}

// Waiting for lossless consumers.

void ProducerBase::begin_pacing() {
  const Lock lock(mutex_);
  paced_since_ns_ = now_ns();
}

void ProducerBase::end_pacing(const std::shared_ptr<Peer>& blocker) {
  const Lock lock(mutex_);
  paced_ns_ += now_ns() - std::exchange(paced_since_ns_, no_time);
  blocker_ = blocker;
}

bool ProducerBase::drop_blocking_consumer(std::string_view reason) {
  Lock lock(mutex_);
  const std::shared_ptr<Peer> blocker = std::exchange(blocker_, {}).lock();
  lock.unlock();
  if (blocker) mark_faulty(*blocker, Error(ErrorCode::refused, std::string(reason)));
  return blocker != nullptr;
}

Obstacle ProducerBase::unless_interrupted(Obstacle obstacle) const {
  if (obstacle && interrupted_) obstacle.kind = Obstacle::Kind::interrupted;
  return obstacle;
}

void ProducerBase::notify_waiters() {
  changed_.notify_all();
  pacer_wakeup_.signal();
}

// Stopping.

void ProducerBase::set_interrupted(bool interrupted) {
  const Lock lock(mutex_);
  interrupted_ = interrupted;
  notify_waiters();
}

bool ProducerBase::stop(const Error& reason) {
  const Lock lock(mutex_);
  if (stopped_) return false;
  stopped_ = reason;
  notify_waiters();
  return true;
}

bool ProducerBase::stop() {
  return stop(Error(ErrorCode::closed, fmt::format("The producer at {} is closed", address_)));
}

void ProducerBase::shut_down(const Error& error) {
  const Error failure(error.code(),
                      fmt::format("The producer at {} failed: {}", address_, error.what()));
  stop(failure);
  for (const auto& peer : remove_consumers()) send_refusal(peer->socket, error);
  events_.post({ProducerEvent::Kind::failed, "", failure.what()});
}

void ProducerBase::throw_if_stopped() const {
  if (stopped_) throw Error(*stopped_);
}

void ProducerBase::check_running() const {
  const Lock lock(mutex_);
  throw_if_stopped();
}

void ProducerBase::send_failure(std::string_view reason) const {
  if (reason.empty()) return;
  const auto message =
      ring::encode(ring::Failure{std::string(reason.substr(0, ring::max_reason_bytes))});
  for (const auto& peer : peers()) (void)peer->socket.send(message);
}

}  // namespace cudaring::control
