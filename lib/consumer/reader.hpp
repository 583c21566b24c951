#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "base/mutex.hpp"
#include "consumer/frame_importer.hpp"
#include "ring/control/connection_thread.hpp"
#include "ring/control/reader_wait.hpp"

namespace cudaring::consumer {

/// Reads one producer's frames after another's, on the application's threads. Its calls are those
/// of Consumer, which documents them. Thread-safe.
class Reader {
 public:
  /// `options` have been completed.
  explicit Reader(ConsumerOptions options);
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { thread_->stop(); }

  Status next(Frame& frame, Deadline deadline);
  [[nodiscard]] int fd() { return wait_.fd(); }

  void interrupt();
  void resume() { interrupted_ = false; }
  void drop_producer(uint64_t stream_id, const std::string& reason);
  void leave();
  void close() noexcept;

  [[nodiscard]] uint32_t referenced() const;
  [[nodiscard]] Bytes final_stream_data() const;
  [[nodiscard]] ConsumerStats stats() const;

 private:
  /// What a try for a frame came to: a status to return, or what to wait for.
  struct Attempt {
    control::Need need = control::Need::nothing;
    Status status = Status::timeout;
  };

  Attempt try_next(Frame& frame) REQUIRES(reading_);
  Attempt try_connection(Frame& frame) REQUIRES(reading_);
  Attempt end_stream() REQUIRES(reading_);
  bool open_next_connection() REQUIRES(reading_);
  void set_importer(std::shared_ptr<FrameImporter> importer) REQUIRES(reading_);
  void leave_connections() REQUIRES(reading_);

  const ConsumerOptions options_;
  const std::shared_ptr<Counters> counters_ = std::make_shared<Counters>();
  const std::shared_ptr<const control::Wakeups> wakeups_ = std::make_shared<control::Wakeups>();
  control::ReaderWait wait_;
  std::atomic<bool> interrupted_ = false;
  std::atomic<bool> left_ = false;
  std::atomic<bool> closed_ = false;

  TimedMutex reading_;  // Held throughout next(). Taken before every other mutex.
  std::shared_ptr<FrameImporter> importer_ GUARDED_BY(reading_);  // Null between producers.
  /// Adopted, but `context_for` has thrown. The next call tries it again.
  std::shared_ptr<Connection> unopened_ GUARDED_BY(reading_);
  Context context_ GUARDED_BY(reading_);  // Kept between producers, since making one takes long.
  std::optional<Error> failure_ GUARDED_BY(reading_);
  bool ended_ GUARDED_BY(reading_) = false;

  mutable Mutex mutex_;  // For what other threads need while one waits in next().
  std::shared_ptr<FrameImporter> current_ GUARDED_BY(mutex_);  // The same as `importer_`.
  std::vector<std::byte> final_stream_data_ GUARDED_BY(mutex_);

  /// Last, so that nothing can fail after the thread has started.
  const std::shared_ptr<control::ConnectionThread> thread_;
};

}  // namespace cudaring::consumer
