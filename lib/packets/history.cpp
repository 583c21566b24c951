#include "packets/history.hpp"

#include <algorithm>

namespace cudaring::packets {
namespace {

/// The log stays readable behind the floor for at least `grace_ns`, up to `grace_bytes`. Otherwise
/// a stream of only keyframes would overrun a consumer that is two packets late.
constexpr int64_t grace_ns = 1'000'000'000;
constexpr uint64_t grace_bytes = uint64_t{4} << 20;

/// Longer than any camera's default keyframe interval.
constexpr int64_t keyframe_patience_ns = 20'000'000'000;

uint64_t less_or_0(uint64_t value, uint64_t amount) {
  return value - std::min(value, amount);
}

}  // namespace

void History::add(size_t bytes, bool keyframe, int64_t time_ns, int64_t now_ns) {
  const Place added{next_.position, next_.sequence, time_ns};
  if (added.sequence == 1) first_ = added;
  if (keyframe) {
    last_keyframe_ = keyframes_.emplace_back(added);
    // Rewinding does a binary search by time, so the keyframes' times must not decrease.
    if (keyframes_.size() > 1)
      keyframes_.back().time_ns = std::max(time_ns, keyframes_.end()[-2].time_ns);
  }
  // Packets before the first keyframe may have had no timestamps, so their times do not compare.
  const bool is_first = added.sequence == 1 || (keyframe && keyframes_.size() == 1);
  next_ = {added.position + bytes, added.sequence + 1,
           is_first ? time_ns : std::max(next_.time_ns, time_ns)};
  last_added_ns_ = now_ns;
  trim(added.position);
  move_reach(now_ns);
}

void History::trim(Position newest) {
  while (keyframes_.size() > 1 && next_.time_ns - keyframes_[1].time_ns >= length_ns_) {
    floor_ = std::max(floor_, keyframes_.front().position);
    keyframes_.pop_front();
  }
  const Position earliest = less_or_0(end(), max_bytes_);
  if (resume() < earliest) ++overflows_;
  while (resume() < earliest) keyframes_.pop_front();
  floor_ = std::max(floor_, last_keyframe_ ? std::min(earliest, newest) : newest);
}

void History::move_reach(int64_t now_ns) {
  if (now_ns - sampled_ns_ >= grace_ns) {
    reach_ = std::max(reach_, std::exchange(sampled_floor_, floor_));
    sampled_ns_ = now_ns;
  }
  reach_ = std::max(reach_, less_or_0(floor_, grace_bytes));
}

int64_t History::stream_time_ns(int64_t now_ns) const {
  return last_added_ns_ == no_time ? no_time : next_.time_ns + (now_ns - last_added_ns_);
}

History::Place History::start_at(int64_t time_ns) const {
  const auto later = std::ranges::upper_bound(keyframes_, time_ns, {}, &Place::time_ns);
  return later == keyframes_.begin() ? oldest() : later[-1];
}

bool History::lacks_keyframes() const {
  const Place since = last_keyframe_.value_or(first_);
  return keyframes_.empty() && (end() - since.position > max_bytes_ ||
                                next_.time_ns - since.time_ns > keyframe_patience_ns);
}

}  // namespace cudaring::packets
