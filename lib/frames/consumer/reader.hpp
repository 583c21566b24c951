#pragma once

#include <memory>

#include "frames/consumer/frame_importer.hpp"
#include "link/reader_base.hpp"
#include "link/options.hpp"

namespace cudaring::consumer {

/// Reads one producer's frames after another's, on the application's threads. Its calls are those
/// of Consumer, which documents them. Thread-safe.
class Reader final : public control::ReaderBase {
 public:
  /// `options` have been completed.
  /// In a group, next() only polls, and fd() may not be called.
  explicit Reader(const ring::ConsumerSettings& options, control::GroupMember member = {});

  Status next(Frame& frame, Deadline deadline);
  void close() noexcept;

  [[nodiscard]] uint32_t referenced() const;
  [[nodiscard]] ConsumerStats stats() const;

 private:
  Attempt try_connection(Frame& frame) REQUIRES(reading_);
  Attempt end_stream() REQUIRES(reading_);
  void set_importer(std::shared_ptr<FrameImporter> importer) REQUIRES(reading_);

  bool open_next_connection() override REQUIRES(reading_);
  void drop_connection() override REQUIRES(reading_);
  void leave_connections() override REQUIRES(reading_);

  std::shared_ptr<FrameImporter> importer_ GUARDED_BY(reading_);  // Null between producers.
  /// Adopted, but `context_for` has thrown. The next call tries it again.
  std::shared_ptr<Connection> unopened_ GUARDED_BY(reading_);
  Context context_ GUARDED_BY(reading_);  // Kept between producers, since making one takes long.

  std::shared_ptr<FrameImporter> current_importer_ GUARDED_BY(mutex_);  // The same as `importer_`.
};

}  // namespace cudaring::consumer
