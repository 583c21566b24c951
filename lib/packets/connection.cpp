#include "packets/connection.hpp"

#include "base/fail.hpp"
#include "base/probe.hpp"

namespace cudaring::packets {
namespace {

/// Keeps a stream that has no keyframe from holding next() past its timeout.
constexpr int max_skipped_at_once = 4096;

}  // namespace

Connection::Connection(control::Admission admission, bool lossless,
                       std::shared_ptr<const control::Wakeups> wakeups,
                       std::shared_ptr<control::Counters> counters)
    : stream_id_(admission.welcome.stream_id),
      lossless_(lossless),
      wakeups_(std::move(wakeups)),
      counters_(std::move(counters)),
      ring_(std::move(admission.fds[0]), ring_bytes),
      header_(*reinterpret_cast<const LogHeader*>(ring_.map(0))),
      doorbell_(std::make_shared<const os::Mapping>(admission.fds[1], os::page_size(),
                                                    os::Access::read_write),
                os::Doorbell(std::move(admission.fds[2]))),
      socket_(std::move(admission.socket)),
      log_(admission.clock_offset_ns),
      position_(admission.welcome.position),
      last_read_(admission.welcome.first_sequence - 1),
      last_taken_(last_read_) {
  if (admission.welcome.now_ns != no_time) {
    stream_time_at_join_ns_ = log_.local_time(admission.welcome.now_ns);
  }
  if (last_read_ > 0) gate_.note_gap();
}

// Reading.

Connection::Taken Connection::take() {
  const Lock lock(mutex_);
  const bool ended = header_.ring.ended != 0;  // Read first: it is set after the last packet.
  for (int skipped = 0; skipped < max_skipped_at_once; ++skipped) {
    std::optional<Record> record = taking_ ? read_next() : std::nullopt;
    if (!record) return {state_with_nothing_to_take(ended)};

    const KeyframeGate::Verdict verdict = gate_.judge(*record);
    if (verdict == KeyframeGate::Verdict::skip && !probe::removed("keyframe-gate")) {
      count_dropped(1);
      continue;
    }
    if (verdict == KeyframeGate::Verdict::pass || probe::removed("parameter-sets"))
      record->parameter_sets = {};
    const uint64_t dropped_before = last_read_ - std::exchange(last_taken_, last_read_) - 1;
    return {State::taken, std::move(*record), dropped_before};
  }
  return {State::skipping};
}

/// Moves on by one record, if there is one and its segment has come.
std::optional<Record> Connection::read_next() {
  if (!lossless_ && position_ < header_.reach)
    position_ = std::max(position_, header_.resume.load());
  if (position_ >= header_.end) return std::nullopt;
  std::optional<Record> record = log_.read(position_);
  if (!record) {
    receive_segments();  // A segment is usually sent before the end moves into it.
    record = log_.read(position_);
    if (!record) return std::nullopt;
  }
  probe::step("consumer.packet-found");
  if (record->sequence <= last_read_ || position_ + record->size < position_) {
    violation("it sent an old packet again");
  }
  if (const uint64_t missed = record->sequence - last_read_ - 1; missed > 0) {
    count_dropped(missed);
    gate_.note_gap();
  }
  page().sequence.store(last_read_ = record->sequence, std::memory_order_relaxed);
  page().position = position_ += record->size;
  probe::step("consumer.packet-taken");
  doorbell_.wake_producer();
  return record;
}

Connection::State Connection::state_with_nothing_to_take(bool ended) {
  const bool has_all = !taking_ || position_ >= header_.end;
  if (!outcome_) return ended && has_all && fault_.empty() ? State::ended : State::empty;
  if (!has_all && !outcome_->lost) violation("it closed before it could send its last packets");
  stop_taking();
  return State::over;
}

void Connection::note_delivered() {
  page().delivered.fetch_add(1, std::memory_order_relaxed);
  ++counters_->delivered;
}

void Connection::count_dropped(uint64_t packets) {
  page().dropped.fetch_add(packets, std::memory_order_relaxed);
  counters_->dropped += packets;
}

void Connection::skip_to_keyframe() {
  const Lock lock(mutex_);
  gate_.note_gap();
}

size_t Connection::queued() const {
  const Lock lock(mutex_);
  return taking_ && position_ < header_.end ? 1 : 0;
}

std::vector<std::byte> Connection::final_stream_data() const {
  const uint32_t size = header_.ring.final_stream_data_bytes;
  if (size > limits::stream_data_bytes) violation("it describes {} bytes of stream data", size);
  return ring_.read(final_stream_data_at, size);
}

// The segments that come over the socket.

int Connection::socket_fd() const {
  const Lock lock(mutex_);
  return socket_.fd();
}

void Connection::read_messages() {
  const Lock lock(mutex_);
  receive_segments();
}

void Connection::receive_segments() {
  // An honest producer never has this many messages in flight. The bound cuts a flood short.
  for (size_t count = 0; count < 2 * max_segments && fault_.empty(); ++count) {
    const std::optional<control::ProducerSocket::Received> received = socket_.receive();
    if (!received) return;
    const auto* const added = std::get_if<ring::AddSegment>(&received->message);
    if (!added) violation("it sent an unexpected message");
    if (received->fds.size() != 1) violation("it sent the wrong number of file descriptors");
    if (!taking_) continue;

    // This also runs while the application takes nothing, and keeps that from pinning old segments.
    log_.add(added->start, added->size, received->fds[0]);
    log_.drop_before(lossless_ ? position_ : std::max(position_, header_.reach.load()));
    probe::step("consumer.packet-segment");
    if (added->start < header_.end) wakeups_->reader.signal();  // It may have been waiting for it.
  }
}

// Ending.

/// Counts all that has been published since the last packet that was read as dropped.
void Connection::stop_taking() {
  if (!std::exchange(taking_, false)) return;
  const uint64_t last = header_.last_sequence;
  if (last > last_read_) count_dropped(last - last_read_);
  log_.clear();
}

void Connection::complete() {
  const Lock lock(mutex_);
  taking_ = false;
  log_.clear();
}

void Connection::mark_faulty(const std::string& reason) {
  const Lock lock(mutex_);
  if (!fault_.empty()) return;
  fault_ = printable(reason);
  stop_taking();
  if (outcome_) *outcome_ = {.lost = true, .reason = fault_};
  wakeups_->connection_thread.signal();
}

bool Connection::is_faulty() const {
  const Lock lock(mutex_);
  return !fault_.empty();
}

void Connection::leave() {
  const Lock lock(mutex_);
  left_ = true;
  stop_taking();
  socket_.say_goodbye();
}

bool Connection::has_left() const {
  const Lock lock(mutex_);
  return left_;
}

Connection::Outcome Connection::disconnect() {
  const Lock lock(mutex_);
  if (outcome_) return *outcome_;
  const bool lost = !fault_.empty() || (header_.ring.ended == 0 && socket_.hung_up());
  outcome_ = {.lost = lost, .reason = fault_.empty() ? socket_.cause_of_loss() : fault_};
  if (!fault_.empty()) socket_.say_goodbye();
  wakeups_->reader.signal();
  return *outcome_;
}

std::optional<Connection::Outcome> Connection::outcome() const {
  const Lock lock(mutex_);
  return outcome_;
}

}  // namespace cudaring::packets
