#pragma once

#include "cudaring/packets.hpp"

namespace cudaring::command {

/// The packet's DTS, on the clock of its `present_time_ns`. No later packet is presented earlier.
inline int64_t decode_time_of(const FrameInfo& info) {
  const bool has_both = info.pts_ns != no_time && info.dts_ns != no_time;
  return info.present_time_ns - (has_both ? info.pts_ns - info.dts_ns : 0);
}

}  // namespace cudaring::command
