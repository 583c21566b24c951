#pragma once

#include <algorithm>

#include "packets/packet_times.hpp"
#include "packets/shared.hpp"

namespace cudaring::packets {

inline int64_t within_horizon(int64_t time_ns) {
  return std::clamp<int64_t>(time_ns, 0, horizon_ns);
}

/// Like within_horizon(), but a negative time gives no_time.
inline int64_t within_horizon_or_none(int64_t time_ns) {
  return time_ns < 0 ? no_time : within_horizon(time_ns);
}

/// Keeps a stream's times from going back. The order of decoding counts, since B-frames are
/// presented out of order.
class RisingTimes {
 public:
  /// Moves `present_time_ns` or the DTS forward if the stream would otherwise go backwards. The
  /// packet must have a timestamp, and its timestamps must be clamped to `horizon_ns`.
  void adjust(FrameInfo& info, bool keyframe);

  /// The next packet is another producer's.
  void start_over();

 private:
  /// Earlier than any time, but close enough to `horizon_ns` that a difference cannot overflow.
  static constexpr int64_t never = -horizon_ns - 1;

  int64_t shift_ns_ = 0;
  int64_t last_decode_ns_ = never;
  int64_t last_present_ns_ = never;  // The largest so far.
  int64_t run_start_ns_ = never;     // The largest before that. B-frames lie between the two.
  int64_t step_ns_ = 0;              // The last packet's duration, or an estimate of it.
  bool has_b_frames_ = false;
  bool starting_over_ = false;
};

}  // namespace cudaring::packets
