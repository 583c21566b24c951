#pragma once

#include <compare>
#include <cstdint>
#include "gst/camera/packet.hpp"

namespace cudaring::camera {

/// A picture's place in the order of display.
struct PictureOrder {
  int64_t sequence = 0;  ///< Goes up when `count` starts afresh, as at an IDR picture.
  int64_t count = 0;     ///< The picture order count, or whatever stands in for it.

  auto operator<=>(const PictureOrder&) const = default;
};

inline constexpr int64_t second = GST_SECOND;

/// The most time that a run of B-frames is taken to span. A longer step back is one of the clock.
inline constexpr int64_t longest_run_ns = 10 * second;

/// A packet on its way from the source to its ring, with the camera's unchecked timestamps.
struct Sample {
  MediaPacket packet;
  int64_t arrival_ns = now_ns();
  bool after_loss = false;

  // On the camera's clocks, any of which may be wrong in any way.
  std::optional<int64_t> timestamp_ns;
  std::optional<int64_t> decode_timestamp_ns;
  std::optional<int64_t> shared_time_ns;  ///< On a clock that the video and the audio share.
  std::optional<int64_t> ntp_time_ns;

  // Video only. The PictureChecker sets these.
  PictureOrder order;
  int64_t counts_per_picture = 0;  ///< The step in `order.count` per picture. 0 if it is not a POC.
  uint32_t max_reorder = 0;
};

}  // namespace cudaring::camera
