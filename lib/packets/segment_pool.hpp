#pragma once

#include <deque>
#include <memory>

#include "base/deadline.hpp"
#include "base/mutex.hpp"
#include "os/tracked_memory.hpp"
#include "packets/shared.hpp"

namespace cudaring::packets {

/// The producer's record of one segment of the log.
struct Segment {
  os::TrackedMemory memory;
  Position start = 0;

  // Only for the LogWriter. Both are offsets from the start of the segment.
  size_t prepared_bytes = 0;  ///< The pages up to here have been prefaulted.
  size_t written_bytes = 0;   ///< Where its records ended in its previous use. The rest is zeros.

  std::weak_ptr<void> loan;  ///< Alive while the application keeps a pointer into the segment.
};

/// Allocates and frees a producer's segments. Faulting in new pages costs several times as much as
/// writing them, so a segment that has left the log is cached briefly, and a fast stream reuses it
/// if no consumer still has it. Thread-safe.
class SegmentPool {
 public:
  /// A spare segment of at least `least_bytes`, with its old records, or a new one of
  /// `wanted_bytes`.
  [[nodiscard]] std::shared_ptr<Segment> take(size_t least_bytes, size_t wanted_bytes);

  /// Takes a segment that has left the log. It frees nothing, which takes too long for publish().
  void give_back(std::shared_ptr<Segment> segment);

  /// Frees the spare segments that have expired or are too many. Returns when to call it again.
  Deadline free_unused();

  void clear();

 private:
  struct Spare {
    std::shared_ptr<Segment> segment;
    Deadline expiry;
  };

  Mutex mutex_;
  std::deque<Spare> spares_ GUARDED_BY(mutex_);  // By expiry.
  bool wants_small_ GUARDED_BY(mutex_) = true;   // Whether the last take() could have used a spare.
};

}  // namespace cudaring::packets
