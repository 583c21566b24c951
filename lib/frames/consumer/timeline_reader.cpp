#include "frames/consumer/timeline_reader.hpp"

#include <algorithm>

namespace cudaring::frames {

TimelineReader::TimelineReader(std::shared_ptr<const os::Mapping> page,
                               const link::Welcome& welcome)
    : page_(std::move(page)),
      header_(*reinterpret_cast<link::PageHeader*>(page_->data())),
      has_timeline_(welcome.memory == Memory::cuda && welcome.sync_mode == SyncMode::timeline) {}

TimelineReader::Reading TimelineReader::read() const {
  const Lock lock(mutex_);
  return settled_ ? *settled_ : Reading{header_.timeline.load(), header_.last_offered.load()};
}

void TimelineReader::settle() {
  const Lock lock(mutex_);
  settled_ = {header_.timeline.load(), header_.last_offered.load(), true};
}

Progress TimelineReader::progress(uint64_t sequence) const {
  const Progress written = on_timeline(sequence);  // Read first: the verdict is written earlier.
  return is_torn(sequence) ? Progress::unfinished : written;
}

Progress TimelineReader::outlook(uint64_t sequence) const {
  const Progress written = on_timeline(sequence);
  const Verdict said = verdict(sequence);
  if (said == Verdict::torn) return Progress::unfinished;
  return said == Verdict::pending && written == Progress::finished ? Progress::pending : written;
}

Verdict TimelineReader::verdict(uint64_t sequence) const {
  if (!has_verdicts_) return Verdict::none;
  const Lock lock(mutex_);
  if (const auto found = watched_.find(sequence); found != watched_.end())
    return verdict_in(*found->second, sequence);
  return std::ranges::count(torn_, sequence) > 0 ? Verdict::torn : Verdict::none;
}

void TimelineReader::watch(uint64_t sequence, const std::atomic<uint64_t>& verdict) {
  const Lock lock(mutex_);
  watched_[sequence] = &verdict;
  has_verdicts_ = true;
}

void TimelineReader::unwatch(uint64_t sequence) {
  if (!has_verdicts_) return;
  const Lock lock(mutex_);
  const auto watched = watched_.extract(sequence);
  if (!watched || verdict_in(*watched.mapped(), sequence) != Verdict::torn) return;
  torn_.push_back(sequence);
  if (torn_.size() > torn_frames_remembered) torn_.pop_front();
}

Progress TimelineReader::on_timeline(uint64_t sequence) const {
  if (!has_timeline_) return Progress::finished;
  // The comparison is cyclic, like the GPU's. It would go wrong for a very old frame.
  constexpr uint64_t long_ago = uint64_t{1} << 30;
  const Reading now = read();
  if (static_cast<int32_t>(now.value - static_cast<uint32_t>(sequence)) >= 0 ||
      now.last_offered > sequence + long_ago) {
    return Progress::finished;
  }
  return now.settled ? Progress::unfinished : Progress::pending;
}

bool TimelineReader::all_offers_written() const {
  return is_written(read().last_offered);
}

TimelineReader::Sequences TimelineReader::unwritten(Sequences frames) const {
  std::erase_if(frames, [&](uint64_t sequence) { return is_written(sequence); });
  return frames;
}

}  // namespace cudaring::frames
