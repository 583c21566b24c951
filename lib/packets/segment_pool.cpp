#include "packets/segment_pool.hpp"

#include <algorithm>
#include <vector>

#include "base/arithmetic.hpp"
#include "base/probe.hpp"

namespace cudaring::packets {
namespace {

constexpr std::chrono::milliseconds spare_time{100};
constexpr size_t most_spares = 3;

/// A reused segment has all its pages resident from the start. The segments of a long history are
/// larger than this, and would waste too much memory if reused.
constexpr size_t most_reused_bytes = size_t{5} << 20;

bool is_small(const Segment& segment) {
  return segment.memory.mapping.size() <= most_reused_bytes;
}

}  // namespace

std::shared_ptr<Segment> SegmentPool::take(size_t least_bytes, size_t wanted_bytes) {
  const auto is_usable = [&](const Spare& spare) {
    const os::TrackedMemory& memory = spare.segment->memory;
    return is_small(*spare.segment) && memory.mapping.size() >= least_bytes &&
           spare.segment->loan.expired() &&
           (!memory.has_readers() || probe::removed("segment-readers"));
  };
  {
    const Lock lock(mutex_);
    wants_small_ = wanted_bytes <= most_reused_bytes;
    if (const auto spare = std::ranges::find_if(spares_, is_usable); spare != spares_.end()) {
      std::shared_ptr<Segment> segment = std::move(spare->segment);
      spares_.erase(spare);
      return segment;
    }
  }
  return std::make_shared<Segment>(
      Segment{{"cudaring-packets", round_up(wanted_bytes, os::page_size())}});
}

void SegmentPool::give_back(std::shared_ptr<Segment> segment) {
  const Lock lock(mutex_);
  if (wants_small_ && is_small(*segment)) {
    spares_.push_back({std::move(segment), Deadline(spare_time)});
  } else {
    spares_.push_front({std::move(segment), Deadline(Timeout::zero())});
  }
}

Deadline SegmentPool::free_unused() {
  std::vector<Spare> unused;  // Destroyed after unlocking.
  const Lock lock(mutex_);
  while (!spares_.empty() && (spares_.size() > most_spares || spares_.front().expiry.passed())) {
    unused.push_back(std::move(spares_.front()));
    spares_.pop_front();
  }
  return spares_.empty() ? Deadline() : spares_.front().expiry;
}

void SegmentPool::clear() {
  const Lock lock(mutex_);
  spares_.clear();
}

}  // namespace cudaring::packets
