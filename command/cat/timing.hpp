// The presentation times of frames and packets, and gap filling for formats with no timestamps.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "base/caps_text.hpp"
#include "cudaring/packets.hpp"
#include "packets/nal_units.hpp"
#include "text.hpp"

namespace cudaring::command {

inline double to_seconds(int64_t ns) {
  return static_cast<double>(ns) / 1e9;
}

/// `later - earlier` in seconds, without overflow: a producer may send any timestamps.
inline double seconds_between(int64_t earlier_ns, int64_t later_ns) {
  return to_seconds(later_ns) - to_seconds(earlier_ns);
}

/// Gives frames monotonic times, as the library does for packets. The spacing comes from the PTS,
/// or from the capture time if the PTS is missing or starts over, as after a restart.
class FrameClock {
 public:
  /// Seconds since the first frame.
  double time_of(const Frame& frame) {
    const FrameInfo& info = frame.info();
    if (last_) {
      const bool has_pts = last_->pts_ns != no_time && info.pts_ns != no_time;
      if (has_pts && frame.stream_id() == last_stream_id_ && info.pts_ns > last_->pts_ns) {
        time_ += seconds_between(last_->pts_ns, info.pts_ns);
      } else {
        time_ += std::max({seconds_between(last_->capture_time_ns, info.capture_time_ns),
                           to_seconds(last_->duration_ns), 0.0});
      }
    }
    last_ = FrameInfo{.pts_ns = info.pts_ns,
                      .duration_ns = info.duration_ns,
                      .capture_time_ns = info.capture_time_ns};
    last_stream_id_ = frame.stream_id();
    constexpr double longest = 1e9;  // It still fits in 64 bits as nanoseconds.
    return time_ = std::min(time_, longest);
  }

 private:
  std::optional<FrameInfo> last_;
  uint64_t last_stream_id_ = 0;
  double time_ = 0;
};

/// Whether a packet starts a picture or audio that has a duration of its own. Headers, a picture's
/// later slices, and the hidden frames of AV1 and VP9 do not.
inline bool takes_time(const Packet& packet) {
  const std::string_view caps = packet.info().caps;
  if (const auto format = packets::NalFormat::of(caps)) {
    for (Bytes rest = packet.data(); const auto unit = take_nal_unit(rest, *format);) {
      if (unit->type == packets::NalUnit::Type::first_slice) return true;
    }
    return false;
  }
  // Of GstBufferFlags. The marker is on the last OBU of a frame that is shown.
  constexpr uint32_t decode_only_flag = 1U << 5;
  constexpr uint32_t marker_flag = 1U << 9;
  const uint32_t flags = packet.info().flags;
  if (caps_field(caps, "alignment") == "obu") return (flags & marker_flag) != 0;
  return (flags & decode_only_flag) == 0;
}

/// Gives each packet a time, in a stream where only some have a timestamp. The library just repeats
/// the last timestamp's time for the others.
class PacketClock {
 public:
  /// On the clock of `present_time_ns`. Call it once for each packet.
  int64_t time_of(const Packet& packet) {
    const FrameInfo& info = packet.info();
    const bool is_new = takes_time(packet);
    // A parser may give the PTS to a picture's first NAL unit alone, and the DTS to each.
    const bool has_new_dts = is_taken_ && info.dts_ns != no_time && info.dts_ns != last_dts_ns_;
    if (info.dts_ns != no_time) last_dts_ns_ = info.dts_ns;
    if (info.pts_ns != no_time || has_new_dts || !has_had_timestamp_) {
      if (std::exchange(time_ns_, info.present_time_ns) != info.present_time_ns) is_taken_ = false;
    } else if (is_new && is_taken_) {
      constexpr int64_t longest_step_ns = 3'600'000'000'000;  // So that the sum cannot overflow.
      time_ns_ += std::min(step_to(info), longest_step_ns);
    }
    has_had_timestamp_ |= info.pts_ns != no_time || info.dts_ns != no_time;
    if (is_new) {
      is_taken_ = true;
      last_duration_ns_ = info.duration_ns;
      last_capture_ns_ = info.capture_time_ns;
    }
    return time_ns_;
  }

 private:
  [[nodiscard]] int64_t step_to(const FrameInfo& next) const {
    if (last_duration_ns_ > 0) return last_duration_ns_;
    if (const auto rate = caps_fraction(next.caps, "framerate"))
      return std::llround(1e9 / rate->value());
    return std::max<int64_t>(next.capture_time_ns - last_capture_ns_, 0);
  }

  int64_t time_ns_ = 0;
  bool is_taken_ = false;  // Whether a picture already uses `time_ns_`.
  bool has_had_timestamp_ = false;
  int64_t last_dts_ns_ = no_time;
  int64_t last_duration_ns_ = no_time;
  int64_t last_capture_ns_ = 0;
};

/// When a frame or a packet is due, and how it arrived.
struct Arrival {
  Arrival(const auto& item, double seconds)
      : time(seconds), publish_time_ns(item.publish_time_ns()), missed(item.dropped_before() > 0) {}

  double time;
  int64_t publish_time_ns;
  bool missed;  ///< Whether items were dropped just before this one.
};

/// A stream with a fixed rate has no timestamps: an item's time is the length of all before it.
/// This tells how much filler, such as repeated frames or silence, puts the next item on time.
class GapMeter {
 public:
  /// How many seconds of filler are needed before `item`. Negative if the output is ahead.
  double gap_before(const Arrival& item) {
    if (!end_) end_ = item.time;
    // A timestamp this far ahead of the clock has jumped. Filling the gap could fill a disk.
    constexpr double longest_jump = 60;
    double longest =
        std::max(seconds_between(last_publish_ns_, item.publish_time_ns), 0.0) + longest_jump;
    if (!item.missed && item.time - *end_ > longest + last_length_) {
      say(
          fmt::format("cudaring: the timestamps jump by {:.0f} s, and only {:.0f} s of that are "
                      "filled. --format matroska keeps every timestamp",
                      item.time - *end_, longest + last_length_));
    }
    // One stall of the reader is filled in. A reader that keeps missing items is too slow, and
    // filler would only put it further behind.
    if (item.missed && since_miss_ < recovery_items) longest = 0;
    since_miss_ = item.missed ? 0 : since_miss_ + 1;
    last_publish_ns_ = item.publish_time_ns;

    end_ = std::max(*end_, item.time - longest - last_length_);
    return item.time - *end_;
  }

  /// Records that `count` items or fillers of `length` seconds were written.
  void add(double length, int64_t count = 1) {
    if (end_) *end_ += length * static_cast<double>(count);
    last_length_ = length;
  }

 private:
  static constexpr uint64_t recovery_items = 64;

  std::optional<double> end_;  // The end time of the output so far.
  double last_length_ = 0;
  int64_t last_publish_ns_ = 0;
  uint64_t since_miss_ = recovery_items;
};

}  // namespace cudaring::command
