#pragma once

#include <deque>
#include <memory>

#include "base/deadline.hpp"
#include "base/mutex.hpp"
#include "os/tracked_memory.hpp"
#include "packets/shared.hpp"

namespace cudaring::packets {

/// A part of the log, as its producer has it.
struct Segment {
  os::TrackedMemory memory;
  Position start = 0;

  // For the LogWriter alone. Both count from the front.
  size_t prepared_bytes = 0;  ///< These have their pages.
  size_t written_bytes = 0;   ///< Where its records ended in its previous use. The rest is zeros.
};

/// Makes a producer's segments, and frees them. New pages cost several times as much as writing
/// them, so a segment that has left the log is kept for a moment, and a fast stream gets it again
/// if no consumer has it any more. Thread-safe.
class SegmentPool {
 public:
  /// A spare segment of at least `least_bytes`, with its old records, or a new one of
  /// `wanted_bytes`.
  [[nodiscard]] std::shared_ptr<Segment> take(size_t least_bytes, size_t wanted_bytes);

  /// Takes a segment that has left the log. It frees nothing, which takes too long for publish().
  void give_back(std::shared_ptr<Segment> segment);

  /// Frees those that have waited too long, or are too many. Call it again at the result.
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
