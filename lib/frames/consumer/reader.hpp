#pragma once

#include "frames/consumer/frame_importer.hpp"
#include "link/reading_end.hpp"

namespace cudaring::frames {

/// Throws unless the options are valid for a ring of frames.
void check_options(const ConsumerOptions& options);

/// Reads frames from successive producers, on the application's threads. Consumer documents the
/// calls. Thread-safe.
class FrameReader {
 public:
  /// In a WaitGroup, next() only polls, and fd() must not be called.
  /// @param nearest Asks for only the frame that is nearest to `options.start_ns`.
  explicit FrameReader(const ConsumerOptions& options, link::GroupMember member = {},
                       bool nearest = false);

  Status next(Frame& frame, Deadline deadline);
  void leave();
  void close() noexcept;
  [[nodiscard]] uint32_t referenced() const;

  link::ReadingEnd<FrameConnection> end;

 private:
  link::Attempt try_next(Frame& frame) REQUIRES(end.reading);
  link::Attempt try_connection(Frame& frame) REQUIRES(end.reading);
  link::Attempt end_stream() REQUIRES(end.reading);
  void set_importer(std::shared_ptr<FrameImporter> importer) REQUIRES(end.reading);
  void drop_connection() REQUIRES(end.reading);
  void leave_connection() REQUIRES(end.reading);

  const ConsumerOptions options_;
  const std::shared_ptr<const std::string> address_;  // Absolute. Each frame shares it.
  /// Null between producers, and while `context_for` throws.
  std::shared_ptr<FrameImporter> importer_ GUARDED_BY(end.reading);
  Context context_ GUARDED_BY(end.reading);  // Kept across producers, since it is slow to create.

  mutable Mutex mutex_;
  std::shared_ptr<FrameImporter> current_importer_ GUARDED_BY(mutex_);  // The same as `importer_`.
};

}  // namespace cudaring::frames
