#include "base/region_timeline.hpp"

#include <cmath>

namespace cudaring {
namespace {

constexpr size_t most_result_bytes = size_t{8} << 20;

/// A result that is further behind than this is a jump in time, and not a slower worker's.
constexpr Timeout most_disorder = std::chrono::seconds(1);

/// Outside a camera, a picture's frame and its packet get their capture times from separate sinks.
constexpr Timeout same_picture = std::chrono::milliseconds(2);

size_t memory_used_by(const RegionResult& result) {
  constexpr size_t least = 2048;  // This also bounds how many results a search has to visit.
  size_t bytes = 0;
  for (const Region& region : result.regions) bytes += sizeof region + region.label.size();
  return std::max(bytes, least);
}

/// How far `to_ns` is after `from_ns`. A peer's times can overflow an integer's difference.
double span_ns(int64_t from_ns, int64_t to_ns) {
  int64_t span = 0;
  return __builtin_sub_overflow(to_ns, from_ns, &span)
             ? static_cast<double>(to_ns) - static_cast<double>(from_ns)
             : static_cast<double>(span);
}

std::vector<Region> scaled_regions(const RegionResult& result, uint32_t width, uint32_t height) {
  const auto scale = [](double& number, uint32_t to, uint32_t from) {
    constexpr double largest = 1e15;  // Far outside any frame, and keeps all that follows finite.
    if (to != from) number = number * to / from;
    number = std::clamp(number, -largest, largest);
  };
  std::vector<Region> regions = result.regions;
  for (Region& region : regions) {
    scale(region.x, width, result.width);
    scale(region.width, width, result.width);
    scale(region.y, height, result.height);
    scale(region.height, height, result.height);
  }
  return regions;
}

using TrackKey = std::pair<uint64_t, std::string_view>;
using Tracks = std::map<TrackKey, const Region*>;

/// The label is part of the key, since some trackers number each class from 1. Others give all
/// unconfirmed objects one id, and such a key maps to null.
Tracks tracks_in(const std::vector<Region>& regions) {
  Tracks tracks;
  for (const Region& region : regions) {
    if (!region.track_id) continue;
    const auto [track, is_new] = tracks.insert({{*region.track_id, region.label}, &region});
    if (!is_new) track->second = nullptr;
  }
  return tracks;
}

/// Null unless exactly one region has the id.
const Region* only_one_with(uint64_t id, const Tracks& tracks) {
  const auto has_id = [&](auto track) { return track != tracks.end() && track->first.first == id; };
  const auto first = tracks.lower_bound({id, {}});
  return has_id(first) && !has_id(std::next(first)) ? first->second : nullptr;
}

bool overlap(const Region& a, const Region& b) {
  return a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
}

/// Where the tracked region goes next, or null if that is not known.
const Region* next_place(const Region& region, uint64_t id, const Tracks& starts,
                         const Tracks& places) {
  const TrackKey key(id, region.label);
  if (const auto same = places.find(key); same != places.end())
    return starts.at(key) ? same->second : nullptr;
  // A model may waver between two labels for one object, such as a car and a truck.
  const Region* const place = only_one_with(id, places);
  return place && only_one_with(id, starts) && overlap(region, *place) ? place : nullptr;
}

/// Moves each tracked region that share of the way to its place in `next`.
void move_tracks(std::vector<Region>& regions, const std::vector<Region>& next, double share) {
  const Tracks starts = tracks_in(regions);
  const Tracks places = tracks_in(next);
  for (Region& region : regions) {
    if (!region.track_id) continue;
    const Region* const place = next_place(region, *region.track_id, starts, places);
    if (!place) continue;
    for (const auto number : {&Region::x, &Region::y, &Region::width, &Region::height})
      region.*number = std::lerp(region.*number, place->*number, share);
  }
}

}  // namespace

void RegionTimeline::add(RegionResult result) {
  const int64_t time_ns = result.capture_time_ns;
  if (last_added_) {
    const double behind_ns = span_ns(time_ns, last_added_->capture_time_ns);
    if (behind_ns > 0 && behind_ns < most_disorder.count())
      disorder_ns_ = std::max(disorder_ns_, static_cast<int64_t>(behind_ns));
  }
  last_added_ = {time_ns, result.origin};

  while (is_full()) drop_oldest();
  if (const auto same = results_.extract(time_ns)) bytes_ -= memory_used_by(same.mapped());
  bytes_ += memory_used_by(result);
  results_.emplace(time_ns, std::move(result));
}

bool RegionTimeline::is_full() const {
  return bytes_ >= most_result_bytes;
}

bool RegionTimeline::is_settled(const Key& frame) const {
  if (!last_added_) return false;
  const Origin& last = last_added_->origin;
  const bool is_behind =
      last.stream_id == frame.origin.stream_id && last.sequence < frame.origin.sequence;
  const double ahead_ns = span_ns(frame.capture_time_ns, last_added_->capture_time_ns);
  return (!is_behind && ahead_ns > static_cast<double>(disorder_ns_)) || own_result(frame);
}

std::vector<Region> RegionTimeline::regions_of(const Key& frame, uint32_t width,
                                               uint32_t height) const {
  if (const RegionResult* const own = own_result(frame)) return scaled_regions(*own, width, height);

  const auto next = results_.upper_bound(frame.capture_time_ns);
  if (next == results_.begin()) return {};
  const auto& [last_ns, last] = *std::prev(next);
  const double age_ns = span_ns(last_ns, frame.capture_time_ns);
  if (age_ns > static_cast<double>(hold_.count())) return {};
  std::vector<Region> regions = scaled_regions(last, width, height);
  if (next != results_.end()) {
    move_tracks(regions, scaled_regions(next->second, width, height),
                age_ns / span_ns(last_ns, next->first));
  }
  return regions;
}

void RegionTimeline::forget_before(int64_t capture_time_ns) {
  // Results are kept a little longer than they are held, for frames that are found by origin.
  const auto kept_ns = static_cast<double>(std::max(hold_, default_hold).count());
  while (!results_.empty() && span_ns(results_.begin()->first, capture_time_ns) > kept_ns)
    drop_oldest();
}

const RegionResult* RegionTimeline::own_result(const Key& frame) const {
  if (const auto same = results_.find(frame.capture_time_ns); same != results_.end())
    return &same->second;
  if (frame.origin == Origin()) {  // It was decoded from packets.
    const auto next = results_.upper_bound(frame.capture_time_ns);
    const bool is_own = next != results_.end() &&
                        span_ns(frame.capture_time_ns, next->first) < same_picture.count();
    return is_own ? &next->second : nullptr;
  }
  for (const auto& [time_ns, result] : results_) {
    if (result.origin == frame.origin) return &result;
  }
  return nullptr;
}

void RegionTimeline::drop_oldest() {
  bytes_ -= memory_used_by(results_.begin()->second);
  results_.erase(results_.begin());
}

}  // namespace cudaring
