#pragma once

#include <optional>
#include <vector>

#include "base/deadline.hpp"
#include "ring/messages.hpp"

namespace cudaring::consumer {

/// Reads on the timeline which frames the producer's GPU has written. Where a ring has no timeline,
/// all of them count as written. Not thread-safe.
class WriteTracker {
 public:
  using Sequences = std::vector<uint64_t>;

  WriteTracker(ring::PageHeader& header, const ring::Welcome& welcome);

  [[nodiscard]] bool is_written(uint64_t sequence) const;
  [[nodiscard]] bool all_offers_written() const { return is_written(read().last_offered); }
  [[nodiscard]] Sequences unwritten(Sequences frames) const;

  /// Keeps the answers as they are now, whatever is stored on the timeline later.
  void settle() { settled_ = read(); }

  /// Lets the streams that wait for frames up to `sequence` go on. Call settle() first.
  void free_streams(uint64_t sequence) { header_.timeline.store(static_cast<uint32_t>(sequence)); }

  /// A stream is about to wait. Says whether that starts a watch.
  bool note_wait();
  [[nodiscard]] bool watched() const { return watched_; }

  /// Called now and then while watched(). A frame that stays unwritten is a violation.
  void watch(const Sequences& held);

 private:
  struct Reading {
    uint32_t value = 0;
    uint64_t last_offered = 0;
  };
  [[nodiscard]] Reading read() const;

  ring::PageHeader& header_;
  bool has_timeline_;
  std::optional<Reading> settled_;

  bool watched_ = false;
  bool waited_since_watch_ = false;
  uint64_t oldest_pending_ = 0;
  Deadline oldest_pending_due_;
};

}  // namespace cudaring::consumer
