#include "link/reader_base.hpp"

#include "base/fail.hpp"

namespace cudaring::control {

ReaderBase::ReaderBase(ConsumerOptions options, ring::Hello hello, Open open, GroupMember member)
    : options_(std::move(options)),
      wakeups_(std::make_shared<Wakeups>(std::move(member))),
      wait_(wakeups_->reader, options_.busy_poll),
      thread_(ConnectionThread::start({.address = options_.address,
                                       .hello = std::move(hello),
                                       .connection_timeout = options_.connection_timeout,
                                       .reconnect = options_.reconnect,
                                       .on_event = options_.on_event,
                                       .wakeups = wakeups_,
                                       .open = [make = std::move(open), wakeups = wakeups_,
                                                counters = counters_](Admission admission) {
                                         return make(std::move(admission), wakeups, counters);
                                       }})) {}

void ReaderBase::set_connection(ConnectionThread::Connection connection) {
  wait_.listen_to(connection);
  connection_.swap(connection);  // The old one is destroyed after the lock.
  const Lock lock(mutex_);
  current_ = connection_;
}

void ReaderBase::leave_connections() {
  if (connection_) connection_->leave();
  drop_connection();
}

bool ReaderBase::goes_on_after(const WatchedConnection::Outcome& outcome) const {
  if (outcome.lost && options_.reconnect == Reconnect::never) {
    fail(ErrorCode::producer_lost,
         "Lost the producer at {}: {}. Set reconnect=on-loss to wait for the next one",
         options_.address, outcome.reason);
  }
  return outcome.lost || options_.reconnect == Reconnect::always;
}

ReaderBase::Attempt ReaderBase::end_with(std::vector<std::byte> final_stream_data) {
  if (connection_) connection_->leave();
  ended_ = true;
  const Lock lock(mutex_);
  final_stream_data_ = std::move(final_stream_data);
  return {.status = Status::ended};
}

void ReaderBase::interrupt() {
  interrupted_ = true;
  wakeups_->reader.signal();
}

void ReaderBase::drop_producer(uint64_t stream_id, const std::string& reason) {
  const Lock lock(mutex_);
  if (current_ && current_->stream_id() == stream_id) {
    current_->mark_faulty(reason.empty() ? "the application dropped it" : reason);
  }
}

void ReaderBase::leave() {
  left_ = true;
  wakeups_->reader.signal();
  thread_->leave();
  const Lock lock(reading_);
  leave_connections();
}

void ReaderBase::stop() noexcept {
  closed_ = true;
  wakeups_->reader.signal();
  thread_->stop();
}

Bytes ReaderBase::final_stream_data() const {
  const Lock lock(mutex_);
  return {final_stream_data_.data(), final_stream_data_.size()};
}

ConsumerStats ReaderBase::common_stats() const {
  const auto [live, reconnects] = thread_->snapshot();
  return {.connected = live != nullptr,
          .delivered = counters_->delivered,
          .dropped = counters_->dropped,
          .copied = counters_->copied,
          .reconnects = reconnects,
          .latency_ns = counters_->latency_ns,
          .source_state = live ? live->source_state() : ""};
}

}  // namespace cudaring::control
