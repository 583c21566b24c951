#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/mutex.hpp"
#include "cudaring/frame.hpp"
#include "frames/shared.hpp"
#include "link/messages.hpp"
#include "os/shared_memory.hpp"

namespace cudaring::frames {

/// Reads on the timeline which frames the producer's GPU has written, and in their entries which of
/// those a relay has found torn. Where a ring has no timeline, all frames count as written. A copy
/// of a frame keeps this, and not the connection. Thread-safe.
class TimelineReader {
 public:
  using Sequences = std::vector<uint64_t>;

  TimelineReader(std::shared_ptr<const os::Mapping> page, const link::Welcome& welcome);

  /// So many outlast their release, which bounds what a producer can make this process keep.
  static constexpr size_t torn_frames_remembered = 1024;

  [[nodiscard]] Progress progress(uint64_t sequence) const;

  /// The same, but also pending while the frame's verdict is. That tells more where there is no
  /// timeline.
  [[nodiscard]] Progress outlook(uint64_t sequence) const;

  /// Follows the verdict of a frame that has been taken, until unwatch().
  void watch(uint64_t sequence, const std::atomic<uint64_t>& verdict);
  void unwatch(uint64_t sequence);
  [[nodiscard]] bool is_torn(uint64_t sequence) const { return verdict(sequence) == Verdict::torn; }

  // These three look only at the timeline.
  [[nodiscard]] bool is_written(uint64_t sequence) const {
    return on_timeline(sequence) == Progress::finished;
  }
  [[nodiscard]] bool all_offers_written() const;
  [[nodiscard]] Sequences unwritten(Sequences frames) const;

  /// Freezes progress() at the timeline's present value, whatever is stored there later.
  void settle();

  /// Lets the streams that wait for frames up to `sequence` go on. Call settle() first.
  void free_streams(uint64_t sequence) { header_.timeline.store(static_cast<uint32_t>(sequence)); }

  /// In SyncMode::event, this is all that tells a pending frame from an unfinished one.
  void note_producer_lost() { producer_lost_ = true; }
  [[nodiscard]] bool producer_lost() const { return producer_lost_; }

 private:
  struct Reading {
    uint32_t value = 0;
    uint64_t last_offered = 0;
    bool settled = false;
  };
  [[nodiscard]] Reading read() const;
  [[nodiscard]] Progress on_timeline(uint64_t sequence) const;
  [[nodiscard]] Verdict verdict(uint64_t sequence) const;

  const std::shared_ptr<const os::Mapping> page_;
  link::PageHeader& header_;
  const bool has_timeline_;
  std::atomic<bool> producer_lost_ = false;
  std::atomic<bool> has_verdicts_ = false;  // Spares the frames of other rings a lock.

  mutable Mutex mutex_;  // Innermost.
  std::optional<Reading> settled_ GUARDED_BY(mutex_);
  std::map<uint64_t, const std::atomic<uint64_t>*> watched_ GUARDED_BY(mutex_);
  std::deque<uint64_t> torn_ GUARDED_BY(mutex_);  // Of those that are no longer watched.
};

}  // namespace cudaring::frames
