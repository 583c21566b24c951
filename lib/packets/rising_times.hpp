#pragma once

#include <algorithm>

#include "cudaring/frame.hpp"
#include "packets/shared.hpp"

namespace cudaring::packets {

inline int64_t within_horizon(int64_t time_ns) {
  return std::clamp<int64_t>(time_ns, 0, horizon_ns);
}

/// The same for a time that may be missing.
inline int64_t within_horizon_or_none(int64_t time_ns) {
  return time_ns < 0 ? no_time : within_horizon(time_ns);
}

/// The timestamp that `present_time_ns` belongs to, or no_time.
inline int64_t timestamp_of(const FrameInfo& info) {
  return info.pts_ns != no_time ? info.pts_ns : info.dts_ns;
}

/// When the packet is decoded, on the clock of `present_time_ns`.
inline int64_t decode_time_of(const FrameInfo& info) {
  return info.present_time_ns - (info.dts_ns != no_time ? timestamp_of(info) - info.dts_ns : 0);
}

/// Keeps a stream's times from going back. The order of decoding counts, since B-frames are
/// presented out of order.
class RisingTimes {
 public:
  /// Puts `present_time_ns` later if it has to be. The packet has a timestamp, and its timestamps
  /// are within the horizon.
  void adjust(FrameInfo& info, bool keyframe);

  /// The next packet is another producer's.
  void start_over();

 private:
  /// Before any time, and near enough to the latest for their difference not to overflow.
  static constexpr int64_t never = -horizon_ns - 1;

  int64_t shift_ns_ = 0;
  int64_t last_decode_ns_ = never;
  int64_t last_present_ns_ = never;  // The latest of all.
  int64_t step_ns_ = 0;              // How long the last packet lasts, as far as that is known.
  bool starting_over_ = false;
};

}  // namespace cudaring::packets
