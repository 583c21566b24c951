#pragma once

#include "link/connection_task.hpp"
#include "link/reader_wait.hpp"

namespace cudaring::link {

/// The part of a reader that runs on the application's threads, for any kind of ring: serializing
/// next(), waiting, switching to the next producer's `Connection`, and closing. Thread-safe.
template <class Connection>
class ReadingEnd {
 public:
  /// Starts to connect.
  explicit ReadingEnd(ReadingOptions given)
      : task_(std::make_shared<ConnectionTask<Connection>>(std::move(given))),
        wait_(wakeup(), options().busy_poll) {
    ConnectionTask<Connection>::start(task_);
  }
  ReadingEnd(const ReadingEnd&) = delete;
  ReadingEnd& operator=(const ReadingEnd&) = delete;
  ~ReadingEnd() { task_->stop(); }

  [[nodiscard]] const ReadingOptions& options() const { return task_->options(); }

  // Consumer documents these.

  [[nodiscard]] int fd() { return wait_.fd(); }
  void interrupt() { set_and_wake(interrupted_); }
  void resume() { interrupted_ = false; }

  void drop_producer(uint64_t stream_id, const std::string& reason) {
    const Lock lock(mutex_);
    if (current_ && current_->link.stream_id == stream_id)
      current_->link.mark_faulty(reason.empty() ? "the application dropped it" : reason);
  }

  [[nodiscard]] Bytes final_stream_data() const {
    const Lock lock(mutex_);
    return {final_stream_data_.data(), final_stream_data_.size()};
  }

  [[nodiscard]] ConsumerStats stats() const {
    const auto [live, reconnects] = task_->snapshot();
    const Counters& counters = *task_->counters;
    return {.connected = live != nullptr,
            .delivered = counters.delivered,
            .dropped = counters.dropped,
            .copied = counters.copied,
            .reconnects = reconnects,
            .held = live ? live->count_held() : 0,
            .latency_ns = counters.latency_ns,
            .source_state = live ? live->source_state() : ""};
  }

  /// In a WaitGroup, whether next() may have a result for which no doorbell rings.
  [[nodiscard]] bool take_signal() const { return wakeup().take_signal(); }

  // Both of these make a blocked next() return, so that the reader can lock `reading` and leave its
  // connection.

  /// Makes next() return Status::ended from now on.
  void begin_leaving() {
    set_and_wake(left_);
    task_->leave();
  }

  /// Makes next() return Status::interrupted from now on, and ends the task.
  void begin_closing() noexcept {
    set_and_wake(closed_);
    task_->stop();
  }

  /// A reader's next(): calls `try_next` until it has a result, and waits in between. An Error
  /// ends the consumer for good, since a retry would not fix it. `leave_connection` then keeps the
  /// producer from waiting for it. Both are called with `reading` held.
  template <class TryNext, class LeaveConnection>
  Status next(Deadline deadline, TryNext try_next, LeaveConnection leave_connection) {
    if (!reading.lock_by(deadline)) return Status::timeout;
    Lock lock(reading, std::adopt_lock);
    if (failure_) throw Error(*failure_);
    wait_.begin(deadline);
    try {
      Attempt attempt = try_next();
      while (tries_again(attempt)) attempt = try_next();
      return attempt.status;
    } catch (const Error& error) {
      failure_ = error;
      leave_connection();
      lock.unlock();
      begin_closing();
      throw;
    }
  }

  // The steps of `try_next`.

  /// The status for next() to return at once, if the consumer is interrupted, closed or ended.
  [[nodiscard]] std::optional<Status> early_result() const REQUIRES(reading) {
    if (interrupted_ || closed_) return Status::interrupted;
    if (ended_ || left_) return Status::ended;
    return std::nullopt;
  }

  /// Null between producers.
  [[nodiscard]] const std::shared_ptr<Connection>& connection() const REQUIRES(reading) {
    return connection_;
  }

  /// Moves on to the next producer. False if none has come.
  bool adopt() REQUIRES(reading) {
    if (std::shared_ptr<Connection> next = task_->adopt()) set_connection(std::move(next));
    return connection_ != nullptr;
  }

  void set_alarm(Deadline deadline) const { wait_.set_alarm(deadline); }

  /// Marks the current producer as faulty if `error` is a protocol violation, and rethrows any
  /// other error. Call it only inside a catch block.
  void blame_producer(const Error& error) REQUIRES(reading) {
    if (error.code() != ErrorCode::protocol) throw;
    connection_->link.mark_faulty(error.what());
  }

  /// Whether to wait for another producer, now that the connection has ended. Throws if the
  /// producer was lost and `reconnect` is `never`.
  [[nodiscard]] bool goes_on() const REQUIRES(reading) {
    const Outcome outcome = connection_->link.outcome().value_or(Outcome());
    if (outcome.lost && options().reconnect == Reconnect::never) {
      fail(ErrorCode::producer_lost, "Lost the producer at {}: {}{}", options().address,
           outcome.reason,
           options().member || options().hello.asks_for_replay()
               ? ""
               : ". Set reconnect=on-loss to wait for the next one");
    }
    return outcome.lost || options().reconnect == Reconnect::always;
  }

  void drop_connection() REQUIRES(reading) { set_connection(nullptr); }

  /// Tells the producer, if there is one, that no more frames are taken.
  void leave_producer() REQUIRES(reading) {
    if (connection_) connection_->link.leave();
  }

  /// Leaves the producer, and ends this and every later next().
  Attempt end_with(std::vector<std::byte> final_stream_data) REQUIRES(reading) {
    leave_producer();
    ended_ = true;
    const Lock lock(mutex_);
    final_stream_data_ = std::move(final_stream_data);
    return {.status = Status::ended};
  }

  TimedMutex reading;  ///< Held throughout next(). Taken before every other mutex.

 private:
  [[nodiscard]] const ReaderWakeup& wakeup() const { return task_->wakeups->reader; }

  /// Waits for what the attempt needs. False if the attempt has a result, or the deadline passed.
  [[nodiscard]] bool tries_again(Attempt attempt) REQUIRES(reading) {
    if (attempt.need != Need::nothing) return wait_.wait_for(attempt.need);
    wait_.note_result();
    return false;
  }

  void set_and_wake(std::atomic<bool>& flag) noexcept {
    flag = true;
    wakeup().signal();
  }

  void set_connection(std::shared_ptr<Connection> connection) REQUIRES(reading) {
    wait_.listen_to(connection ? std::shared_ptr<Link>(connection, &connection->link) : nullptr);
    connection_.swap(connection);  // The old connection is destroyed after unlocking.
    const Lock lock(mutex_);
    current_ = connection_;
  }

  const std::shared_ptr<ConnectionTask<Connection>> task_;
  ReaderWait wait_;
  std::atomic<bool> interrupted_ = false;
  std::atomic<bool> left_ = false;
  std::atomic<bool> closed_ = false;

  std::shared_ptr<Connection> connection_ GUARDED_BY(reading);
  std::optional<Error> failure_ GUARDED_BY(reading);
  bool ended_ GUARDED_BY(reading) = false;

  mutable Mutex mutex_;  // For what other threads need while one waits in next().
  std::shared_ptr<Connection> current_ GUARDED_BY(mutex_);  // The same as `connection_`.
  std::vector<std::byte> final_stream_data_ GUARDED_BY(mutex_);
};

}  // namespace cudaring::link
