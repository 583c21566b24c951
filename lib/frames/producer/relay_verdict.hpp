#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "base/mutex.hpp"
#include "frames/consumer/pending_reads.hpp"
#include "link/shared.hpp"

namespace cudaring::frames {

/// Tells consumers whether a frame that was made from pending frames is intact or torn.
///
/// The frame's stream calls decide() after the work that reads the source frames, and before the
/// frame's signal. So a consumer that sees the signal also sees the verdict, without waiting.
/// Thread-safe, and it makes no CUDA call.
class RelayVerdict {
 public:
  RelayVerdict(uint64_t sequence, std::vector<PendingReads::Read> sources)
      : sequence_(sequence), sources_(std::move(sources)) {}

  /// Sets where in the frame's entry the verdict is stored. Call it before or after decide().
  void attach(std::shared_ptr<std::atomic<uint64_t>> word) {
    const Lock lock(mutex_);
    word_ = std::move(word);
    *word_ = verdict_word(sequence_, verdict_);
  }

  void decide() {
    // The work did not depend on a source that is still pending now, or it would have waited.
    const bool torn = std::ranges::any_of(sources_, &PendingReads::Read::is_torn);
    const Lock lock(mutex_);
    uint64_t before = verdict_word(sequence_, verdict_);
    verdict_ = torn ? Verdict::torn : Verdict::whole;
    // Compare first: if no consumer holds the frame any more, a later frame may own the entry.
    if (word_) word_->compare_exchange_strong(before, verdict_word(sequence_, verdict_));
  }

 private:
  const uint64_t sequence_;
  const std::vector<PendingReads::Read> sources_;
  Mutex mutex_;  // Innermost.
  Verdict verdict_ GUARDED_BY(mutex_) = Verdict::pending;
  std::shared_ptr<std::atomic<uint64_t>> word_ GUARDED_BY(mutex_);
};

}  // namespace cudaring::frames
