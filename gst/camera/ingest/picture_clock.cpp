#include "gst/camera/ingest/picture_clock.hpp"

#include <algorithm>

namespace cudaring::camera {
namespace {

/// The limit of H.264 and H.265.
constexpr size_t most_reordered_pictures = 16;

/// Outputting one picture per packet keeps them evenly spaced. After this many consecutive packets
/// with a spare picture ready, the reorder delay is longer than the stream needs.
constexpr unsigned most_needless_waits = 60;

}  // namespace

PictureClock::Times PictureClock::times_of(const Picture& given) {
  Picture picture = given;
  picture.order.sequence += renumbered_;
  Times times;
  if (!fills_gap(picture.order)) {
    const TrackClock::Leeway leeway{most_lead_of(picture.order), note_step(picture.timestamp)};
    picture.order = append(picture);
    const uint64_t mended = track_.mended();
    times.pts = track_.time_of(picture.timestamp, picture.arrival, leeway);
    // A corrected timestamp is of no use for interpolating B-frames.
    if (track_.mended() > mended) picture.timestamp.reset();
  } else {
    ++gaps_filled_;
    has_reordered_ = true;
    if (picture.order < given_) {
      least_wait_ = std::min(least_wait_ + 2, most_reordered_pictures);
      ++last_dts_;
      return {last_dts_, last_dts_, true};
    }
    times.pts = std::max(interpolate(picture), last_dts_ + 1);
  }
  recent_[picture.order] = {times.pts, picture.timestamp};
  if (recent_.size() > 4 * most_reordered_pictures) recent_.erase(recent_.begin());

  mark_ready(picture.max_reorder);
  times.dts = last_dts_ = std::min(next_dts(), times.pts);
  return times;
}

/// A picture is sent ahead of the B-frames that its order leaves room for, by up to a second each.
int64_t PictureClock::most_lead_of(const PictureOrder& order) const {
  if (recent_.empty()) return 0;
  const PictureOrder& last = recent_.rbegin()->first;
  if (order.sequence != last.sequence) return 0;
  return std::clamp<int64_t>(((order.count - last.count) / step_.value_or(2)) - 1, 0,
                             longest_run_ns / second) *
         second;
}

/// For a picture that is no B-frame. Returns how much longer the encoder may have held it.
///
/// An encoder sends its pictures evenly. So the picture that ends the longest run of B-frames
/// leaves at once, and one that has fewer before it, such as a keyframe, waits for the difference.
int64_t PictureClock::note_step(std::optional<int64_t> timestamp) {
  if (gaps_filled_ > 0 && gaps_filled_ >= longest_run_.pictures)
    longest_run_ = {gaps_filled_, last_step_};
  const std::optional<int64_t> last = std::exchange(last_timestamp_, timestamp);
  last_step_ = timestamp && last ? std::clamp<int64_t>(*timestamp - *last, 0, longest_run_ns) : 0;
  return std::max<int64_t>(longest_run_.step - last_step_, 0);
}

/// Whether `order` lies between two recent pictures, as a B-frame's does.
bool PictureClock::fills_gap(const PictureOrder& order) const {
  const auto next = recent_.lower_bound(order);
  return next != recent_.begin() && next != recent_.end() && next->first != order &&
         gaps_filled_ < 2 * most_reordered_pictures;
}

int64_t PictureClock::interpolate(const Picture& picture) const {
  const auto& [next_order, next] = *recent_.lower_bound(picture.order);
  const auto& [last_order, last] = *std::prev(recent_.lower_bound(picture.order));
  const auto between = [&](int64_t from, int64_t at, int64_t to) {
    return last.time +
           int64_t(double(next.time - last.time) * double(at - from) / double(to - from));
  };
  if (last.timestamp && picture.timestamp && next.timestamp && last.timestamp < picture.timestamp &&
      picture.timestamp < next.timestamp) {
    return between(*last.timestamp, *picture.timestamp, *next.timestamp);
  }
  if (last_order.sequence != next_order.sequence) return between(0, 1, 2);
  return between(last_order.count, picture.order.count, next_order.count);
}

/// Records a picture that is shown after all earlier ones, and returns its order. B-frames arrive
/// directly after their forward reference, so any older gaps will never be filled.
PictureOrder PictureClock::append(const Picture& picture) {
  PictureOrder order = picture.order;
  gaps_filled_ = 0;
  if (recent_.empty()) return ready_ = order;

  const PictureOrder last = recent_.rbegin()->first;
  if (order <= last) {
    renumbered_ += last.sequence + 1 - order.sequence;
    order.sequence = last.sequence + 1;
  }
  for (auto next = recent_.upper_bound(ready_); next != recent_.end(); ++next) {
    if (next == recent_.begin()) continue;
    const int64_t step = next->first.count - std::prev(next)->first.count;
    if (step > 0) step_ = std::min(step, step_.value_or(step));
  }
  ready_ = order.sequence == last.sequence ? last : order;
  return order;
}

void PictureClock::mark_ready(uint32_t max_reorder) {
  for (auto next = recent_.upper_bound(ready_); next != recent_.end(); ++next) {
    const int64_t step = next->first.count - ready_.count;
    const bool follows = step <= step_.value_or(1);
    if (!follows && std::distance(next, recent_.end()) <= max_reorder) return;
    if (follows && step > 0) step_ = step;
    ready_ = next->first;
  }
}

int64_t PictureClock::next_dts() {
  const auto can_give = [&](Pictures::const_iterator picture) {
    return picture != recent_.end() && picture->first <= ready_ &&
           size_t(std::distance(picture, recent_.cend())) > least_wait_;
  };
  auto next = recent_.upper_bound(given_);
  if (!can_give(next)) {
    // No picture is ready. The DTS still has to increase, and to leave room for the B-frames.
    needless_waits_ = 0;
    return last_dts_ + std::max<int64_t>((next->second.time - last_dts_) / 64, 1);
  }
  needless_waits_ = can_give(std::next(next)) ? needless_waits_ + 1 : 0;
  if (!has_reordered_ || needless_waits_ > most_needless_waits) {
    while (can_give(std::next(next))) ++next;
  }
  given_ = next->first;
  return std::max(next->second.time, last_dts_ + 1);
}

}  // namespace cudaring::camera
