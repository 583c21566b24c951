#include "packets/reader.hpp"

#include "base/history_range.hpp"
#include "packets/classifier.hpp"

namespace cudaring::packets {
namespace {

using link::Attempt;
using link::Need;
using State = PacketConnection::State;

/// How long a ring has to be silent, once `duration` is over, for the stream to end.
constexpr std::chrono::seconds silence{1};

link::ReadingOptions for_link(const PacketConsumerOptions& options) {
  link::check_window(options.rewind, options.start_ns, options.duration);
  if (options.delivery == Delivery::latest) {
    fail(ErrorCode::invalid_argument,
         "A packet needs those before it, so delivery cannot be latest. Use drop-oldest or "
         "lossless");
  }
  // The producer ignores the buffer size. It limits how many ended connections wait to be read.
  return {.address = options.address,
          .hello = {.role = link::Role::packet_consumer,
                    .name = options.name,
                    .terms = {options.delivery, 2},
                    .rewind_ns = options.rewind.count(),
                    .start_ns = options.start_ns},
          .connection_timeout = options.connection_timeout,
          .reconnect = options.reconnect,
          .on_event = options.on_event};
}

void insert_parameter_sets(Packet::Impl& packet) {
  LogRecord& record = packet.record;
  packet.joined = with_parameter_sets(record.data, record.parameter_sets, record.parameter_sets_at);
  record.data = packet.joined;
}

}  // namespace

PacketReader::PacketReader(const PacketConsumerOptions& options)
    : end(for_link(options)),
      rewind_ns_(within_horizon(options.rewind.count())),
      start_ns_(within_horizon_or_none(options.start_ns)),
      duration_ns_(within_horizon(options.duration.count())) {}

Status PacketReader::next(Packet& packet, Deadline deadline) {
  const auto attempt = [&] {
    end.reading.assume_held();
    return try_next(packet);
  };
  return end.next(deadline, attempt, [&] {
    end.reading.assume_held();
    leave_connection();
  });
}

Attempt PacketReader::try_next(Packet& packet) {
  if (const std::optional<Status> status = end.early_result()) return {.status = *status};
  while (end.connection() || adopt()) {
    try {
      const Attempt attempt = try_connection(packet);
      if (end.connection()) return attempt;
    } catch (const Error& error) {
      end.blame_producer(error);
    }
  }
  return wait_for_news();
}

/// Drops the connection if it has ended and the consumer will reconnect.
Attempt PacketReader::try_connection(Packet& packet) {
  PacketConnection& log = *end.connection();
  if (wants_keyframe_ && wants_keyframe_.exchange(false)) log.skip_to_keyframe();
  PacketConnection::Taken taken = log.take();
  switch (taken.state) {
    case State::taken: return deliver(std::move(taken), packet);
    case State::skipping: return {Need::time};
    case State::empty: return wait_for_news();
    case State::ended:
      return end.options().reconnect == Reconnect::always ? wait_for_news()
                                                          : end.end_with(log.final_stream_data());
    case State::over: break;
  }
  if (!end.goes_on()) return end.end_with(log.final_stream_data());
  end.drop_connection();
  return {Need::news};
}

Attempt PacketReader::deliver(PacketConnection::Taken taken, Packet& packet) {
  PacketConnection& log = *end.connection();
  const std::pair name(log.link.stream_id, taken.record.sequence);
  if (name.first == last_.first) {
    // After reconnecting to the same producer, skip the packets that were already delivered, and
    // count the gap here, since the new connection does not know about it.
    if (name.second <= last_.second) return {Need::time};
    taken.dropped_before = name.second - last_.second - 1;
  } else {
    times_.start_over();
  }
  last_ = name;

  const int64_t original_pts_ns = taken.record.info.pts_ns;
  restamp(taken.record);
  taken.record.info.keyframe = taken.record.kind == Kind::keyframe;
  if (is_past_the_end(taken.record)) {
    log.complete();
    return end.end_with({});
  }
  auto made = std::make_shared<Packet::Impl>(Packet::Impl{.record = std::move(taken.record),
                                                          .stream_id = name.first,
                                                          .dropped_before = taken.dropped_before,
                                                          .original_pts_ns = original_pts_ns});
  if (!made->record.parameter_sets.empty()) insert_parameter_sets(*made);
  log.note_delivered();
  log.link.counters->latency_ns = std::max<int64_t>(now_ns() - made->record.publish_time_ns, 0);
  if (duration_ns_ > 0) give_up_ = std::max(give_up_, Deadline(silence));
  packet = Packet(std::move(made));
  return {.status = Status::ok};
}

/// Makes the timestamps follow `present_time_ns`, which goes on across seeks and restarts.
void PacketReader::restamp(LogRecord& record) {
  FrameInfo& info = record.info;
  const int64_t timestamp_ns = timestamp_of(info);
  if (timestamp_ns == no_time) return;
  times_.adjust(info, record.kind == Kind::keyframe);
  if (!lead_ns_) lead_ns_ = timestamp_ns - info.present_time_ns;
  const int64_t shift_ns = info.present_time_ns + *lead_ns_ - timestamp_ns;
  for (int64_t* const time_ns : {&info.pts_ns, &info.dts_ns}) {
    if (*time_ns != no_time) *time_ns = within_horizon(*time_ns + shift_ns);
  }
}

bool PacketReader::is_past_the_end(const LogRecord& record) {
  if (duration_ns_ == 0) return false;
  // A header with a PTS leads a picture, and goes with it.
  if (record.kind == Kind::header && (!end_ns_ || record.info.pts_ns == no_time)) return false;
  const int64_t time_ns = decode_time_of(record.info);
  if (!end_ns_) end_ns_ = time_ns - rewind_ns_ + duration_ns_;  // The ring was empty at the join.
  return time_ns >= *end_ns_;
}

Attempt PacketReader::wait_for_news() {
  if (give_up_.passed()) return end.end_with({});
  if (give_up_ != Deadline()) end.set_alarm(give_up_);
  return {Need::news};
}

bool PacketReader::adopt() {
  if (!end.adopt()) return false;
  const PacketConnection& log = *end.connection();
  if (std::exchange(has_joined_, true)) return true;
  if (start_ns_ != no_time) check_start(log);
  if (duration_ns_ > 0) {
    const int64_t present_ns = log.stream_time_at_join_ns();
    const int64_t ahead_ns =
        duration_ns_ - (start_ns_ == no_time ? rewind_ns_ : present_ns - start_ns_);
    if (present_ns != no_time) end_ns_ = present_ns + ahead_ns;
    const int64_t left_ns = std::max<int64_t>(log.joined_ns() + ahead_ns - now_ns(), 0);
    give_up_ = Deadline(Timeout(left_ns) + silence);
  }
  return true;
}

/// Only the first producer has to have `start_ns`. A later one gives all that it has from then on.
void PacketReader::check_start(const PacketConnection& log) const {
  const std::string& address = end.options().address;
  const int64_t oldest_ns = log.oldest_at_join_ns();
  const int64_t present_ns = log.stream_time_at_join_ns();
  if (oldest_ns == no_time) fail(ErrorCode::refused, "{} has no history yet", address);
  if (start_ns_ < oldest_ns || start_ns_ > std::max(present_ns, log.joined_ns()))
    fail(ErrorCode::refused, "{}: {}", address, outside_history(start_ns_, oldest_ns, present_ns));
}

void PacketReader::leave_connection() {
  end.leave_producer();
  end.drop_connection();
}

void PacketReader::leave() {
  end.begin_leaving();
  const Lock lock(end.reading);
  leave_connection();
}

void PacketReader::skip_to_keyframe() {
  wants_keyframe_ = true;
}

void PacketReader::close() noexcept {
  end.begin_closing();
  never_throw([&] {
    const Lock lock(end.reading);
    leave_connection();
  });
}

}  // namespace cudaring::packets
