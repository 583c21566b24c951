#include "gst/camera/decode/backlog.hpp"

namespace cudaring::camera {
namespace {

/// Bounds the queue while the decoder is stuck, or waits for a consumer with no time limit.
constexpr size_t most_bytes = size_t{256} << 20;

/// Skipping to a future keyframe gives no frames until it arrives, so it is the last resort.
constexpr Timeout wait_for_newer_keyframe = std::chrono::seconds(1);

/// An excused delay shrinks by the elapsed time divided by this.
constexpr int64_t least_catching_up = 10;

}  // namespace

void Backlog::push(MediaPacket packet, int64_t now_ns) {
  if (packet.buffer) {
    if (bytes_ + packet.size() > most_bytes) skip(entries_.size());
    if (needs_keyframe_ && !packet.is_keyframe()) {
      ++skipped_;
      return;
    }
    packet.restarts |= std::exchange(needs_keyframe_, false);
    bytes_ += packet.size();
  }
  entries_.push_back({std::move(packet), now_ns});
}

MediaPacket Backlog::pop() {
  MediaPacket packet = std::move(entries_.front().packet);
  entries_.pop_front();
  if (entries_.empty()) excused_ns_ = 0;
  if (packet.buffer) bytes_ -= packet.size();
  return packet;
}

bool Backlog::shed(Timeout limit, int64_t now_ns) {
  const bool has_skipped = delay(now_ns) > limit && skip_to_newest_keyframe();
  if (delay(now_ns) - wait_for_newer_keyframe <= limit) return has_skipped;
  skip(entries_.size());
  return true;
}

bool Backlog::skip_to_newest_keyframe() {
  const size_t keyframe = newest_keyframe();
  if (keyframe == 0 || keyframe == entries_.size()) return false;
  skip(keyframe);
  return true;
}

Timeout Backlog::delay(int64_t now_ns) const {
  const int64_t excused_ns = excused_ns_ - ((now_ns - excused_at_ns_) / least_catching_up);
  return Timeout(age_ns(now_ns) - std::max<int64_t>(excused_ns, 0));
}

void Backlog::excuse(int64_t now_ns) {
  excused_ns_ = age_ns(now_ns);
  excused_at_ns_ = now_ns;
}

void Backlog::restart() {
  skip(newest_keyframe());
}

void Backlog::replace(std::vector<MediaPacket> packets, int64_t now_ns) {
  *this = {};
  needs_keyframe_ = true;
  for (MediaPacket& packet : packets) push(std::move(packet), now_ns);
}

/// The newest keyframe's index, or the queue's size if there is none.
size_t Backlog::newest_keyframe() const {
  for (size_t i = entries_.size(); i-- > 0;) {
    if (entries_[i].packet.buffer && entries_[i].packet.is_keyframe()) return i;
  }
  return entries_.size();
}

int64_t Backlog::age_ns(int64_t now_ns) const {
  return entries_.empty() ? 0 : std::max<int64_t>(now_ns - entries_.front().queued_ns, 0);
}

/// Drops the oldest `count` entries. The rest must be empty, or start with a keyframe.
void Backlog::skip(size_t count) {
  for (; count > 0; --count) skipped_ += pop().buffer ? 1 : 0;
  needs_keyframe_ = entries_.empty();
  if (!needs_keyframe_) entries_.front().packet.restarts = true;
}

}  // namespace cudaring::camera
