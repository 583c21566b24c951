#include "consumer/write_tracker.hpp"

#include <utility>

#include "base/fail.hpp"

namespace cudaring::consumer {
namespace {

/// A producer that lives but never finishes a frame would hang this process's streams.
constexpr std::chrono::seconds longest_write{10};

}  // namespace

WriteTracker::WriteTracker(ring::PageHeader& header, const ring::Welcome& welcome)
    : header_(header),
      has_timeline_(welcome.memory == Memory::cuda && welcome.sync_mode == SyncMode::timeline) {}

WriteTracker::Reading WriteTracker::read() const {
  return settled_ ? *settled_ : Reading{header_.timeline.load(), header_.last_offered.load()};
}

bool WriteTracker::is_written(uint64_t sequence) const {
  if (!has_timeline_) return true;
  // The comparison is cyclic, like the GPU's. It would go wrong for a very old frame.
  constexpr uint64_t long_ago = uint64_t{1} << 30;
  const Reading now = read();
  return static_cast<int32_t>(now.value - static_cast<uint32_t>(sequence)) >= 0 ||
         now.last_offered > sequence + long_ago;
}

WriteTracker::Sequences WriteTracker::unwritten(Sequences frames) const {
  std::erase_if(frames, [&](uint64_t sequence) { return is_written(sequence); });
  return frames;
}

bool WriteTracker::note_wait() {
  waited_since_watch_ = true;
  return !std::exchange(watched_, true);
}

void WriteTracker::watch(const Sequences& held) {
  const Sequences pending = unwritten(held);
  watched_ = std::exchange(waited_since_watch_, false) || !pending.empty();
  if (pending.empty()) return;
  if (std::exchange(oldest_pending_, pending[0]) != pending[0]) {
    oldest_pending_due_ = Deadline(longest_write);
  } else if (oldest_pending_due_.passed()) {
    violation("it did not finish a frame in ", longest_write.count(), " s");
  }
}

}  // namespace cudaring::consumer
