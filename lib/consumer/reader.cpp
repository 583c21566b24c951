#include "consumer/reader.hpp"

#include "base/fail.hpp"
#include "consumer/context.hpp"

namespace cudaring::consumer {
namespace {

using control::Need;

/// A take fails if the producer has just put a newer frame in that one's place. After this many
/// failures in a row, the reader pauses, so that a hostile producer cannot keep it spinning.
constexpr int max_takes = 16;

std::shared_ptr<control::ConnectionThread> start_connecting(
    const ConsumerOptions& options, const std::shared_ptr<const control::Wakeups>& wakeups,
    const std::shared_ptr<Counters>& counters) {
  const ring::Terms terms{options.delivery, options.buffer_size, options.max_held};
  return control::ConnectionThread::start({.address = options.address,
                                           .hello = {.name = options.name, .terms = terms},
                                           .connection_timeout = options.connection_timeout,
                                           .reconnect = options.reconnect,
                                           .on_event = options.on_event,
                                           .wakeups = wakeups,
                                           .open = [=](control::Admission admission) {
                                             return std::make_shared<Connection>(
                                                 std::move(admission), terms, wakeups, counters);
                                           }});
}

}  // namespace

Reader::Reader(ConsumerOptions options)
    : options_(std::move(options)),
      wait_(wakeups_->reader, options_.busy_poll),
      thread_(start_connecting(options_, wakeups_, counters_)) {}

Status Reader::next(Frame& frame, Deadline deadline) {
  if (!reading_.lock_by(deadline)) return Status::timeout;
  Lock lock(reading_, std::adopt_lock);
  if (failure_) throw Error(*failure_);
  try {
    Attempt last;
    const auto attempt = [&] {
      reading_.assume_held();
      return (last = try_next(frame)).need;
    };
    if (wait_.until(deadline, attempt)) wait_.note_result();
    return last.status;
  } catch (const Error& error) {
    // A second try would mend no Error, so the producer is not kept waiting for one.
    failure_ = error;
    leave_connections();
    lock.unlock();
    thread_->stop();
    wakeups_->reader.signal();
    throw;
  }
}

Reader::Attempt Reader::try_next(Frame& frame) {
  if (interrupted_ || closed_) return {.status = Status::interrupted};
  if (ended_ || left_) return {.status = Status::ended};
  while (importer_ || open_next_connection()) {
    try {
      const Attempt attempt = try_connection(frame);
      if (importer_) return attempt;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::protocol) throw;
      importer_->connection().mark_faulty(error.what());
    }
  }
  return {Need::news};
}

/// It drops the importer if the connection is over, and another may follow.
Reader::Attempt Reader::try_connection(Frame& frame) {
  Connection& connection = importer_->connection();
  Connection::State state = connection.state();
  if (state == Connection::State::full) {
    importer_->complete_releases();
    state = connection.state();
  }
  for (int takes = 0; state == Connection::State::ready; state = connection.state()) {
    if (importer_->last_frame_pending() || ++takes > max_takes) return {Need::gpu};
    frame = importer_->take();
    if (frame) return {.status = Status::ok};
  }
  if (state == Connection::State::ended) return end_stream();
  if (state != Connection::State::over) return {Need::news};

  const Connection::Outcome outcome = connection.outcome().value_or(Connection::Outcome{});
  if (!outcome.lost && options_.reconnect != Reconnect::always) return end_stream();
  if (outcome.lost && options_.reconnect == Reconnect::never) {
    fail(ErrorCode::producer_lost,
         "Lost the producer at {}: {}. Set reconnect=on-loss to wait for the next one",
         options_.address, outcome.reason);
  }
  set_importer(nullptr);
  return {Need::news};
}

Reader::Attempt Reader::end_stream() {
  if (options_.reconnect == Reconnect::always) return {Need::news};
  // If the producer dies before its last frame is written, that is a loss and not an end.
  if (importer_->last_frame_pending()) return {Need::gpu};
  std::vector<std::byte> data = importer_->connection().final_stream_data();
  importer_->connection().leave();
  ended_ = true;
  const Lock lock(mutex_);
  final_stream_data_ = std::move(data);
  return {.status = Status::ended};
}

/// False if no producer has admitted this consumer since the last one.
bool Reader::open_next_connection() {
  if (!unopened_) unopened_ = std::static_pointer_cast<Connection>(thread_->adopt());
  if (!unopened_) return false;
  const Context context = context_for(unopened_->welcome(), options_);
  if (context.handle) context_ = context;
  set_importer(std::make_shared<FrameImporter>(unopened_, context, counters_));
  wait_.listen_to(std::exchange(unopened_, nullptr));
  return true;
}

void Reader::set_importer(std::shared_ptr<FrameImporter> importer) {
  wait_.listen_to(nullptr);
  if (importer_) importer_->connection().unmap_discarded_slots();
  importer_.swap(importer);  // The old one is destroyed after the lock.
  const Lock lock(mutex_);
  current_ = importer_;
}

void Reader::leave_connections() {
  if (unopened_) std::exchange(unopened_, nullptr)->leave();
  if (importer_) importer_->connection().leave();
  set_importer(nullptr);
}

void Reader::interrupt() {
  interrupted_ = true;
  wakeups_->reader.signal();
}

void Reader::drop_producer(uint64_t stream_id, const std::string& reason) {
  const Lock lock(mutex_);
  if (current_ && current_->connection().stream_id() == stream_id) {
    current_->connection().mark_faulty(reason.empty() ? "the application dropped it" : reason);
  }
}

void Reader::leave() {
  left_ = true;
  wakeups_->reader.signal();
  thread_->leave();
  const Lock lock(reading_);
  leave_connections();
}

void Reader::close() noexcept {
  closed_ = true;
  wakeups_->reader.signal();
  thread_->stop();
  never_throw([&] {
    const Lock lock(reading_);
    // With every frame released, the application may be about to exit or to destroy its context. So
    // the releases that still wait for the GPU are completed first.
    const bool all_released = importer_ && importer_->referenced() == 0;
    const auto completions = all_released ? importer_->copier()->completions() : nullptr;
    leave_connections();
    if (completions) completions->drain();
    context_ = {};
  });
}

uint32_t Reader::referenced() const {
  const Lock lock(mutex_);
  return current_ ? current_->referenced() : 0;
}

Bytes Reader::final_stream_data() const {
  const Lock lock(mutex_);
  return {final_stream_data_.data(), final_stream_data_.size()};
}

ConsumerStats Reader::stats() const {
  const auto [live, reconnects] = thread_->snapshot();
  const size_t held = live ? static_cast<const Connection&>(*live).held().size() : 0;
  return {.connected = live != nullptr,
          .delivered = counters_->delivered,
          .dropped = counters_->dropped,
          .copied = counters_->copied,
          .reconnects = reconnects,
          .held = static_cast<uint32_t>(held),
          .latency_ns = counters_->latency_ns};
}

}  // namespace cudaring::consumer
