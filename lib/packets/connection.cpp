#include "packets/connection.hpp"

#include "base/fail.hpp"
#include "base/probe.hpp"

namespace cudaring::packets {
namespace {

/// Keeps a stream that has no keyframe from holding next() past its timeout.
constexpr int max_skipped_at_once = 4096;

}  // namespace

PacketConnection::PacketConnection(link::Admission admission, const link::Terms& terms,
                                   std::shared_ptr<const link::Wakeups> wakeups,
                                   std::shared_ptr<link::Counters> counters)
    : link(admission, sizeof(PacketPage), std::move(wakeups), std::move(counters),
           [this] { drop_the_rest(); }),
      lossless_(terms.lossless()),
      ring_(std::move(admission.fds[0]), ring_bytes),
      header_(*reinterpret_cast<const LogHeader*>(ring_.map(0))),
      log_(admission.clock_offset_ns),
      position_(admission.welcome.position),
      last_read_(admission.welcome.first_sequence - 1),
      last_taken_(last_read_) {
  if (admission.welcome.now_ns != no_time) {
    stream_time_at_join_ns_ = log_.local_time(admission.welcome.now_ns);
  }
  if (admission.welcome.oldest_ns != no_time)
    oldest_at_join_ns_ = log_.local_time(admission.welcome.oldest_ns);
  if (last_read_ > 0) gate_.note_gap();
}

// Reading.

PacketConnection::Taken PacketConnection::take() {
  const Lock lock(link.mutex);
  const bool ended = header_.ring.ended != 0;  // Read first: it is set after the last packet.
  for (int skipped = 0; skipped < max_skipped_at_once; ++skipped) {
    std::optional<LogRecord> record = link.state().is_taking ? read_next() : std::nullopt;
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
std::optional<LogRecord> PacketConnection::read_next() {
  if (!lossless_ && position_ < header_.reach)
    position_ = std::max(position_, header_.resume.load());
  if (position_ >= header_.end) return std::nullopt;
  std::optional<LogRecord> record = log_.read(position_);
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
  link.doorbell.wake_producer();
  return record;
}

PacketConnection::State PacketConnection::state_with_nothing_to_take(bool ended) {
  const bool has_all = !link.state().is_taking || position_ >= header_.end;
  if (!link.state().outcome)
    return ended && has_all && link.state().fault.empty() ? State::ended : State::empty;
  if (!has_all && !link.state().outcome->lost)
    violation("it closed before it could send its last packets");
  link.stop_taking();
  return State::over;
}

void PacketConnection::note_delivered() {
  page().delivered.fetch_add(1, std::memory_order_relaxed);
  ++link.counters->delivered;
}

void PacketConnection::count_dropped(uint64_t packets) {
  page().dropped.fetch_add(packets, std::memory_order_relaxed);
  link.counters->dropped += packets;
}

void PacketConnection::skip_to_keyframe() {
  const Lock lock(link.mutex);
  gate_.note_gap();
}

size_t PacketConnection::queued() const {
  const Lock lock(link.mutex);
  return link.state().is_taking && position_ < header_.end ? 1 : 0;
}

std::vector<std::byte> PacketConnection::final_stream_data() const {
  const uint32_t size = header_.ring.final_stream_data_bytes;
  if (size > limits::stream_data_bytes) violation("it describes {} bytes of stream data", size);
  return ring_.read(final_stream_data_at, size);
}

// The segments that come over the socket.

void PacketConnection::read_messages() {
  const Lock lock(link.mutex);
  receive_segments();
}

void PacketConnection::receive_segments() {
  // Guards against a flood. A well-behaved producer never has this many messages in flight.
  for (size_t count = 0; count < 2 * max_segments; ++count) {
    const std::optional<link::Link::Received> received = link.receive();
    if (!received) return;
    const auto* const added = std::get_if<link::AddSegment>(&received->message);
    if (!added) violation("it sent an unexpected message");
    if (received->fds.size() != 1) violation("it sent the wrong number of file descriptors");
    if (!link.state().is_taking) continue;

    // This also runs while the application is not reading, so old segments are not pinned.
    log_.add(added->start, added->size, received->fds[0]);
    log_.drop_before(lossless_ ? position_ : std::max(position_, header_.reach.load()));
    probe::step("consumer.packet-segment");
    if (added->start < header_.end)
      link.wakeups->reader.signal();  // The reader may be waiting for this segment.
  }
}

// Ending.

/// Counts every packet published after the last one read as dropped.
void PacketConnection::drop_the_rest() {
  link.mutex.assume_held();
  const uint64_t last = header_.last_sequence;
  if (last > last_read_ && !is_complete_) count_dropped(last - last_read_);
  log_.clear();
}

void PacketConnection::complete() {
  const Lock lock(link.mutex);
  is_complete_ = true;
  link.stop_taking();
}

link::Outcome PacketConnection::disconnect() {
  const Lock lock(link.mutex);
  const auto& earlier = link.state().outcome;
  return earlier ? *earlier : link.end(header_.ring.ended != 0);
}

}  // namespace cudaring::packets
