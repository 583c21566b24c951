#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/mutex.hpp"
#include "cudaring/frame.hpp"
#include "os/shared_memory.hpp"
#include "ring/messages.hpp"

namespace cudaring::consumer {

/// Reads on the timeline which frames the producer's GPU has written. Where a ring has no timeline,
/// all of them count as written. A copy of a frame keeps this, and not the connection. Thread-safe.
class TimelineReader {
 public:
  using Sequences = std::vector<uint64_t>;

  TimelineReader(std::shared_ptr<const os::Mapping> page, const ring::Welcome& welcome);

  [[nodiscard]] Progress progress(uint64_t sequence) const;
  [[nodiscard]] bool is_written(uint64_t sequence) const {
    return progress(sequence) == Progress::finished;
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

  const std::shared_ptr<const os::Mapping> page_;
  ring::PageHeader& header_;
  const bool has_timeline_;
  std::atomic<bool> producer_lost_ = false;

  mutable Mutex mutex_;  // Innermost.
  std::optional<Reading> settled_ GUARDED_BY(mutex_);
};

}  // namespace cudaring::consumer
