// The frame rate for a stream's header. The caps' rate may be missing or wrong, so it is measured.
// Timestamps alone are not enough: if they have jitter, ffmpeg takes their time base for the rate.
#pragma once

#include <cmath>
#include <functional>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "base/caps_text.hpp"
#include "base/deadline.hpp"

namespace cudaring::command {

/// How many frames the rate is measured over.
inline constexpr size_t measured_frames = 16;

/// The frame period, if `times` are evenly spaced apart from gaps left by missing frames. `times`
/// are ascending, in seconds.
inline std::optional<double> even_period_of(std::span<const double> times) {
  if (times.size() < 2) return std::nullopt;
  std::vector<double> steps(times.size() - 1);
  for (size_t n = 0; n < steps.size(); ++n) steps[n] = times[n + 1] - times[n];
  std::ranges::sort(steps);
  const double usual = steps[(steps.size() - 1) / 2];
  if (usual <= 0) return std::nullopt;
  constexpr double tolerance = 0.1;
  double periods = 0;
  for (const double step : steps) {
    const double count = std::max(std::round(step / usual), 1.0);
    if (std::abs((step / usual) - count) > tolerance) return std::nullopt;
    periods += count;
  }
  return (times.back() - times.front()) / periods;
}

/// The frame rate to declare for a stream whose first frames are at `times`, in any order.
inline Fraction rate_for(std::vector<double> times, std::optional<Fraction> in_caps) {
  std::ranges::sort(times);
  const double length = times.empty() ? 0 : times.back() - times.front();
  const double steps = static_cast<double>(times.size()) - 1;
  const std::optional<double> period = even_period_of(times);
  const double mean = period ? 1 / *period : length > 0 ? steps / length : 0;

  // Whether every frame is within `most` periods of where `rate` would put it.
  const auto keeps_to = [&](Fraction rate, double most) {
    for (size_t n = 0; n < times.size(); ++n) {
      const double place = (times[n] - times.front()) * rate.value();
      if (std::abs(place - static_cast<double>(n)) >= most) return false;
    }
    return true;
  };
  const auto fits = [&](Fraction rate) {
    // Too high a rate only repeats an occasional frame, but too low a rate drops frames.
    if (rate.value() < 0.995 * mean || rate.value() > 1.03 * mean) return false;
    return period || keeps_to(rate, 0.5);
  };
  // Jitter makes the mean of so few frames inexact, so then the caps' rate only has to be near.
  if (in_caps && (period ? fits(*in_caps) : length > 0 && keeps_to(*in_caps, 1))) return *in_caps;
  if (constexpr double slowest = 1e-6, fastest = 1001; mean > slowest && mean < fastest) {
    const Fraction whole{static_cast<uint64_t>(std::llround(mean)), 1};
    const uint64_t period_ms = std::llround(1000 / mean);
    const Fraction by_period{1000 / std::gcd(period_ms, 1000),
                             period_ms / std::gcd(period_ms, 1000)};
    const Fraction by_rate{static_cast<uint64_t>(std::ceil(100 * mean)), 100};
    for (const Fraction rate : {whole, by_period, by_rate}) {
      if (fits(rate)) return rate;
    }
  }

  // There is no steady rate, so choose one that is high enough for the frames.
  constexpr double highest = 120;
  const Fraction usual = in_caps && in_caps->value() <= highest ? *in_caps : Fraction{30, 1};
  if (mean <= usual.value()) return usual;
  return {static_cast<uint64_t>(std::ceil(std::min(mean, highest))), 1};
}

/// Holds a stream's first pictures back until their rate is known, and passes the rest straight on.
template <class Picture>
class RateMeter {
 public:
  /// `start` is called once, ahead of the first `write`.
  RateMeter(std::function<void(Fraction)> start, std::function<void(Picture)> write)
      : start_(std::move(start)), write_(std::move(write)) {}

  /// `time` is in seconds. Pass none for a further part of a picture that is already counted.
  void add(Picture picture, std::optional<double> time, std::string_view caps) {
    if (has_started_) return write_(std::move(picture));
    if (held_.empty()) due_ = Deadline(std::chrono::seconds(2));
    held_.push_back(std::move(picture));
    if (time) times_.push_back(*time);
    if (!in_caps_) in_caps_ = caps_fraction(caps, "framerate");
    constexpr size_t most_parts = 4096;
    if (times_.size() == measured_frames || held_.size() == most_parts) flush();
  }

  /// How long to wait for the next picture before calling flush().
  [[nodiscard]] Timeout patience() const { return held_.empty() ? forever : due_.remaining(); }

  /// Starts the stream with the pictures that have come, if any have.
  void flush() {
    if (held_.empty()) return;
    has_started_ = true;
    std::vector<Picture> first = std::exchange(held_, {});
    start_(rate_for(std::move(times_), in_caps_));
    for (Picture& picture : first) write_(std::move(picture));
  }

 private:
  const std::function<void(Fraction)> start_;
  const std::function<void(Picture)> write_;
  std::vector<Picture> held_;
  std::vector<double> times_;
  std::optional<Fraction> in_caps_;
  Deadline due_;
  bool has_started_ = false;
};

}  // namespace cudaring::command
