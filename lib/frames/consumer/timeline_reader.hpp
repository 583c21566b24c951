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

/// Tracks which frames the producer's GPU has written (from the timeline), and which a relay has
/// found torn (from the entries' verdicts). In a ring with no timeline, all frames count as
/// written. A clone keeps this object alive, but not the connection. Thread-safe.
class TimelineReader {
 public:
  using Sequences = std::vector<uint64_t>;

  TimelineReader(std::shared_ptr<const os::Mapping> page, const link::Welcome& welcome);

  /// How many torn frames are remembered after release. Bounds the memory that a producer can cost.
  static constexpr size_t torn_frames_remembered = 1024;

  [[nodiscard]] Progress progress(uint64_t sequence) const;

  /// Like progress(), but also pending while the frame's verdict is pending. That matters in a ring
  /// with no timeline.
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
  std::atomic<bool> has_verdicts_ = false;  // Lets rings with no verdicts skip the lock.

  mutable Mutex mutex_;  // Innermost.
  std::optional<Reading> settled_ GUARDED_BY(mutex_);
  std::map<uint64_t, const std::atomic<uint64_t>*> watched_ GUARDED_BY(mutex_);
  std::deque<uint64_t> torn_ GUARDED_BY(mutex_);  // Torn frames that are no longer watched.
};

}  // namespace cudaring::frames
