#include "frames/consumer/pending_reads.hpp"

#include <algorithm>

namespace cudaring::frames {

void PendingReads::add(Read read) {
  const Lock lock(mutex_);
  reads_.push_back(std::move(read));
}

void PendingReads::remove(const TimelineReader& timeline, uint64_t sequence) {
  const Lock lock(mutex_);
  const auto found = std::ranges::find_if(reads_, [&](const Read& read) {
    return read.timeline.get() == &timeline && read.sequence == sequence;
  });
  if (found == reads_.end()) return;
  if (found->is_torn()) torn_.push_back(found->origin);
  if (torn_.size() > TimelineReader::torn_frames_remembered) torn_.pop_front();
  reads_.erase(found);
}

bool PendingReads::find(const Origin& origin, std::vector<Read>& pending) const {
  const Lock lock(mutex_);
  for (const Read& read : reads_) {
    if (read.origin != origin) continue;
    const Progress outlook = read.timeline->outlook(read.sequence);
    if (outlook == Progress::unfinished) return false;
    if (outlook == Progress::pending) pending.push_back(read);
  }
  return std::ranges::find(torn_, origin) == torn_.end();
}

}  // namespace cudaring::frames
