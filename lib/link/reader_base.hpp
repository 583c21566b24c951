#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "base/mutex.hpp"
#include "link/connection_thread.hpp"
#include "link/counters.hpp"
#include "link/reader_wait.hpp"

namespace cudaring::control {

/// What the reading end of any kind of ring does on the application's threads: taking turns in
/// next(), going from one producer to the next, and ending. Each kind has its own subclass, which
/// has to be closed before it is destroyed. Thread-safe.
class ReaderBase {
 public:
  ReaderBase(const ReaderBase&) = delete;
  ReaderBase& operator=(const ReaderBase&) = delete;
  virtual ~ReaderBase() { thread_->stop(); }

  // Consumer documents these.

  [[nodiscard]] int fd() { return wait_.fd(); }
  void interrupt();
  void resume() { interrupted_ = false; }
  void drop_producer(uint64_t stream_id, const std::string& reason);
  void leave();
  [[nodiscard]] Bytes final_stream_data() const;

  /// In a WaitGroup, whether next() may have something to say that no doorbell tells of.
  [[nodiscard]] bool take_signal() const { return wakeups_->reader.take_signal(); }

 protected:
  /// Makes the connection of this kind of ring, or throws a violation.
  using Open = std::function<ConnectionThread::Connection(Admission, std::shared_ptr<const Wakeups>,
                                                          std::shared_ptr<Counters>)>;

  /// Starts to connect. `options` have been completed.
  ReaderBase(ConsumerOptions options, ring::Hello hello, Open open, GroupMember member = {});

  /// What a try for a frame came to: a status to return, or what to wait for.
  struct Attempt {
    Need need = Need::nothing;
    Status status = Status::timeout;
  };

  /// The body of next(). It calls `try_connection` with `reading_` held, while there is a
  /// connection. A violation that it throws makes that producer faulty.
  template <class TryConnection>
  Status read(Deadline deadline, TryConnection try_connection);

  /// Adopts the next connection, and passes it to set_connection(). False if none has come.
  virtual bool open_next_connection() REQUIRES(reading_) = 0;

  /// What next() comes to while there is no connection.
  virtual Attempt between_producers() REQUIRES(reading_) { return {Need::news}; }

  /// Lets go of the present connection, if there is one, and calls set_connection(nullptr).
  virtual void drop_connection() REQUIRES(reading_) = 0;
  virtual void leave_connections() REQUIRES(reading_);
  void set_connection(ConnectionThread::Connection connection) REQUIRES(reading_);

  /// Whether the stream goes on with another producer, after a connection has ended in this way.
  /// Throws for a loss that `reconnect` forbids waiting out.
  [[nodiscard]] bool goes_on_after(const WatchedConnection::Outcome& outcome) const;

  /// Leaves the producer, and ends this and every later next().
  Attempt end_with(std::vector<std::byte> final_stream_data) REQUIRES(reading_);

  /// The first half of closing: it interrupts next() for good, and ends the thread.
  void stop() noexcept;

  /// All but `held`.
  [[nodiscard]] ConsumerStats common_stats() const;

  const ConsumerOptions options_;
  const std::shared_ptr<Counters> counters_ = std::make_shared<Counters>();
  const std::shared_ptr<const Wakeups> wakeups_;
  ReaderWait wait_;
  TimedMutex reading_;   // Held throughout next(). Taken before every other mutex.
  mutable Mutex mutex_;  // For what other threads need while one waits in next().
  const std::shared_ptr<ConnectionThread> thread_;

 private:
  template <class TryConnection>
  Attempt try_next(TryConnection& try_connection) REQUIRES(reading_);

  std::atomic<bool> interrupted_ = false;
  std::atomic<bool> left_ = false;
  std::atomic<bool> closed_ = false;
  ConnectionThread::Connection connection_ GUARDED_BY(reading_);  // Null between producers.
  std::optional<Error> failure_ GUARDED_BY(reading_);
  bool ended_ GUARDED_BY(reading_) = false;

  ConnectionThread::Connection current_ GUARDED_BY(mutex_);  // The same as `connection_`.
  std::vector<std::byte> final_stream_data_ GUARDED_BY(mutex_);
};

template <class TryConnection>
Status ReaderBase::read(Deadline deadline, TryConnection try_connection) {
  if (!reading_.lock_by(deadline)) return Status::timeout;
  Lock lock(reading_, std::adopt_lock);
  if (failure_) throw Error(*failure_);
  try {
    Attempt last;
    const auto attempt = [&] {
      reading_.assume_held();
      return (last = try_next(try_connection)).need;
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

template <class TryConnection>
ReaderBase::Attempt ReaderBase::try_next(TryConnection& try_connection) {
  if (interrupted_ || closed_) return {.status = Status::interrupted};
  if (ended_ || left_) return {.status = Status::ended};
  while (connection_ || open_next_connection()) {
    try {
      const Attempt attempt = try_connection();
      if (connection_) return attempt;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::protocol) throw;
      connection_->mark_faulty(error.what());
    }
  }
  return between_producers();
}

}  // namespace cudaring::control
