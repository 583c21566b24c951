#include "packets/reader.hpp"

#include "base/records.hpp"
#include "packets/options.hpp"

namespace cudaring::packets {
namespace {

using control::Need;
using State = Connection::State;

/// How long a ring has to be silent, once `duration` is over, for the stream to end.
constexpr std::chrono::seconds silence{1};

ring::Hello hello_of(const PacketConsumerOptions& options) {
  // The buffer size stays in this process: it is how many ended connections wait to be read.
  return {.role = ring::Role::packet_consumer,
          .name = options.name,
          .terms = {options.delivery, 2},
          .rewind_ns = options.rewind.count()};
}

void insert_parameter_sets(Packet::Impl& packet) {
  Record& record = packet.record;
  append_bytes(packet.joined, record.data.first(record.parameter_sets_at));
  append_bytes(packet.joined, record.parameter_sets);
  append_bytes(packet.joined, record.data.subspan(record.parameter_sets_at));
  record.data = packet.joined;
}

}  // namespace

Reader::Reader(const PacketConsumerOptions& options)
    : ReaderBase(common_part(options), hello_of(options),
                 [lossless = options.delivery == Delivery::lossless](control::Admission admission,
                                                                     auto wakeups, auto counters) {
                   return std::make_shared<Connection>(std::move(admission), lossless,
                                                       std::move(wakeups), std::move(counters));
                 }),
      rewind_ns_(within_horizon(options.rewind.count())),
      duration_ns_(within_horizon(options.duration.count())) {}

Status Reader::next(Packet& packet, Deadline deadline) {
  return read(deadline, [&] {
    reading_.assume_held();
    return try_connection(packet);
  });
}

/// It drops the connection if that is over, and another may follow.
Reader::Attempt Reader::try_connection(Packet& packet) {
  if (wants_keyframe_ && wants_keyframe_.exchange(false)) log_->skip_to_keyframe();
  Connection::Taken taken = log_->take();
  switch (taken.state) {
    case State::taken: return deliver(std::move(taken), packet);
    case State::skipping: return {Need::time};
    case State::empty: return wait_for_news();
    case State::ended:
      return options_.reconnect == Reconnect::always ? wait_for_news()
                                                     : end_with(log_->final_stream_data());
    case State::over: break;
  }
  if (!goes_on_after(*log_->outcome())) return end_with(log_->final_stream_data());
  drop_connection();
  return {Need::news};
}

Reader::Attempt Reader::deliver(Connection::Taken taken, Packet& packet) {
  const std::pair name(log_->stream_id(), taken.record.sequence);
  if (name.first == last_.first) {
    // One that has joined the same producer again has had some of its history, or has missed
    // packets of which the new connection knows nothing.
    if (name.second <= last_.second) return {Need::time};
    taken.dropped_before = name.second - last_.second - 1;
  } else {
    times_.start_over();
  }
  last_ = name;

  const int64_t original_pts_ns = taken.record.info.pts_ns;
  restamp(taken.record);
  if (is_past_the_end(taken.record)) {
    log_->complete();
    return end_with({});
  }
  auto made = std::make_shared<Packet::Impl>(Packet::Impl{.record = std::move(taken.record),
                                                          .stream_id = name.first,
                                                          .dropped_before = taken.dropped_before,
                                                          .original_pts_ns = original_pts_ns});
  if (!made->record.parameter_sets.empty()) insert_parameter_sets(*made);
  log_->note_delivered();
  counters_->latency_ns = std::max<int64_t>(now_ns() - made->record.publish_time_ns, 0);
  if (duration_ns_ > 0) give_up_ = std::max(give_up_, Deadline(silence));
  packet = Packet(std::move(made));
  return {.status = Status::ok};
}

/// Makes the timestamps follow `present_time_ns`, which goes on across seeks and restarts.
void Reader::restamp(Record& record) {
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

bool Reader::is_past_the_end(const Record& record) {
  if (duration_ns_ == 0 || record.kind == Kind::header) return false;
  const int64_t time_ns = decode_time_of(record.info);
  if (!end_ns_) end_ns_ = time_ns - rewind_ns_ + duration_ns_;  // The ring was empty at the join.
  return time_ns >= *end_ns_;
}

Reader::Attempt Reader::wait_for_news() {
  if (give_up_.passed()) return end_with({});
  if (give_up_ != Deadline()) wait_.set_alarm(give_up_);
  return {Need::news};
}

bool Reader::open_next_connection() {
  log_ = std::static_pointer_cast<Connection>(thread_->adopt());
  if (!log_) return false;
  set_connection(log_);
  if (duration_ns_ > 0 && give_up_ == Deadline()) {
    const int64_t ahead_ns = duration_ns_ - rewind_ns_;
    if (log_->stream_time_at_join_ns() != no_time)
      end_ns_ = log_->stream_time_at_join_ns() + ahead_ns;
    const int64_t left_ns = std::max<int64_t>(log_->joined_ns() + ahead_ns - now_ns(), 0);
    give_up_ = Deadline(Timeout(left_ns) + silence);
  }
  return true;
}

void Reader::drop_connection() {
  set_connection(nullptr);
  log_.reset();
}

void Reader::skip_to_keyframe() {
  wants_keyframe_ = true;
}

void Reader::close() noexcept {
  stop();
  never_throw([&] {
    const Lock lock(reading_);
    leave_connections();
  });
}

}  // namespace cudaring::packets
