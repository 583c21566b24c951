#include "consumer/timeline_reader.hpp"

namespace cudaring::consumer {

TimelineReader::TimelineReader(std::shared_ptr<const os::Mapping> page,
                               const ring::Welcome& welcome)
    : page_(std::move(page)),
      header_(*reinterpret_cast<ring::PageHeader*>(page_->data())),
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

}  // namespace cudaring::consumer
