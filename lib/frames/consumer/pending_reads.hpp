#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "base/mutex.hpp"
#include "frames/consumer/timeline_reader.hpp"
#include "os/fork.hpp"

namespace cudaring::frames {

/// The frames that this process has started to read before their producer had finished them.
///
/// If that producer dies, the read continues with torn pixels, and everything derived from them is
/// torn too. A producer in this process looks up its frame's origin here to find that out.
/// Thread-safe, and it makes no CUDA call.
class PendingReads {
 public:
  struct Read {
    Origin origin;
    std::shared_ptr<const TimelineReader> timeline;
    uint64_t sequence = 0;

    [[nodiscard]] bool is_torn() const {
      return timeline->outlook(sequence) == Progress::unfinished;
    }
  };

  static PendingReads& get() { return os::of_this_process<PendingReads>(); }

  void add(Read read);

  /// Call it once the reading has ended. If the frame was torn, its origin is remembered.
  void remove(const TimelineReader& timeline, uint64_t sequence);

  /// False if a frame of that origin was torn. Otherwise appends its reads that are still pending.
  [[nodiscard]] bool find(const Origin& origin, std::vector<Read>& pending) const;

  const os::ForkWitness fork;

 private:
  mutable Mutex mutex_;  // Taken before a timeline's.
  std::vector<Read> reads_ GUARDED_BY(mutex_);
  std::deque<Origin> torn_ GUARDED_BY(mutex_);
};

}  // namespace cudaring::frames
