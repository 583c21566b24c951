#include "gst/camera/ingest/track_clock.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

namespace cudaring::camera {
namespace {

constexpr int64_t millisecond = 1'000'000;
constexpr int64_t review_period = 1000 * millisecond;

/// A packet that is early by up to this is only network jitter.
constexpr int64_t arrival_jitter = 50 * millisecond;

/// Lateness between these two is slewed out. More than that is not clock drift.
constexpr int64_t least_drift = 5 * millisecond;
constexpr int64_t most_drift = 300 * millisecond;
constexpr double most_slew_rate = 0.15;

/// Timestamps keep pace with the arrivals if they are within this share of them. It is well below
/// `most_slew_rate`, so that a clock that is trusted again can be kept in step.
constexpr double pace_tolerance = 0.08;

/// A smaller difference between two tracks is slewed out, so that jitter causes no audio clicks.
constexpr int64_t most_disagreement = 100 * millisecond;

/// Keeps times apart, and leaves room for B-frames between them.
constexpr int64_t least_spacing = 1000;

/// The rate that removes the `lateness` of a period of that `length`, in two periods or more.
double slew_rate_for(int64_t lateness, int64_t length) {
  if (std::abs(lateness) <= least_drift) return 0;
  return std::clamp(double(lateness) / double(std::max(length, 2 * review_period)), -most_slew_rate,
                    most_slew_rate);
}

}  // namespace

int64_t TrackClock::time_of(std::optional<int64_t> timestamp, int64_t arrival, Leeway leeway) {
  if (timestamp && !offset_)
    offset_ = std::max(arrival - first_age_, last_time_ + least_spacing) - *timestamp;

  std::optional<int64_t> time;
  if (timestamp && !follows_arrivals_)
    time = follow(*timestamp, arrival, arrival_jitter + leeway.early);
  if (!time) {
    ++mended_;
    time = arrival;
    if (last_arrival_ && !follows_arrivals_)
      time = std::min(arrival, last_time_ + std::max(spacing_, arrival - *last_arrival_));
    if (timestamp) (follows_arrivals_ ? offset_ : stepped_offset_) = *time - *timestamp;
  }
  last_time_ = std::max(*time, last_time_ + least_spacing);
  last_arrival_ = arrival;
  const int64_t lateness = arrival - last_time_ - margin_;
  review({arrival, timestamp}, lateness - std::clamp<int64_t>(lateness, 0, leeway.late));
  return last_time_;
}

int64_t TrackClock::time_near(int64_t known, int64_t timestamp, int64_t arrival) {
  margin_ = arrival - known;
  if (offset_ && !follows_arrivals_ && std::abs(timestamp + *offset_ - known) < most_disagreement &&
      timestamp + *offset_ > last_time_)
    return time_of(timestamp, arrival);
  offset_ = known - timestamp;
  follows_arrivals_ = false;
  period_.reset();
  last_arrival_ = arrival;
  return last_time_ = std::max(known, last_time_ + least_spacing);
}

/// The timestamp plus the offset, but no later than `arrival`. Nothing if that would go backwards,
/// or lie more than `most_early` in the future.
std::optional<int64_t> TrackClock::follow(int64_t timestamp, int64_t arrival, int64_t most_early) {
  std::array offsets{offset_, std::exchange(stepped_offset_, {})};
  // If both fit, take the lower one: it also fits the packet before.
  std::ranges::sort(offsets);
  for (const std::optional<int64_t> offset : offsets) {
    if (!offset) continue;
    int64_t time = timestamp + *offset;
    if (time <= last_time_ || time > arrival + most_early) continue;
    if (last_arrival_) spacing_ = std::min(time - last_time_, review_period);
    time = std::min(time + int64_t(slew_rate_ * double(spacing_)), arrival);
    offset_ = time - timestamp;
    return time;
  }
  return std::nullopt;
}

bool TrackClock::keeps_pace(const Moment& from, const Moment& to) {
  const int64_t length = to.arrival - from.arrival;
  return from.timestamp && to.timestamp &&
         double(std::abs(*to.timestamp - *from.timestamp - length)) <=
             pace_tolerance * double(std::max(length, review_period));
}

/// Adds a packet to the period. If that completes it, corrects the clock and starts the next.
void TrackClock::review(const Moment& now, int64_t lateness) {
  if (period_) {
    period_->least_lateness = std::min(period_->least_lateness, lateness);
    if (now.arrival - period_->first.arrival < review_period) {
      period_->last = now;
      return;
    }
    lateness -= correct(*period_, now);
  }
  period_ = {now, now, lateness, lateness};
}

/// Acts on a period that ends with the packet `now`. Returns by how much the times step forward.
int64_t TrackClock::correct(const Period& period, const Moment& now) {
  const int64_t least = period.least_lateness;
  slew_rate_ = 0;
  if (follows_arrivals_) {
    follows_arrivals_ = !keeps_pace(period.first, now);
    return 0;
  }
  if (least <= most_drift) {
    slew_rate_ = slew_rate_for(least, now.arrival - period.first.arrival);
    return 0;
  }
  const bool catches_up = least < period.first_lateness - arrival_jitter;  // After a stall.
  if (catches_up) return 0;

  // The camera has paused, or its clock is slow. `now` cannot tell which, since a stall may have
  // held it up.
  if (now.timestamp && keeps_pace(period.first, period.last)) {
    offset_ = last_time_ + least - *now.timestamp;
    return least;
  }
  follows_arrivals_ = true;
  return 0;
}

}  // namespace cudaring::camera
