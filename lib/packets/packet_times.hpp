// What follows from a packet's PTS and DTS, either of which may be missing.
#pragma once

#include "cudaring/frame.hpp"

namespace cudaring::packets {

/// The timestamp that `present_time_ns` belongs to, or no_time.
inline int64_t timestamp_of(const FrameInfo& info) {
  return info.pts_ns != no_time ? info.pts_ns : info.dts_ns;
}

/// How long before its presentation the packet is decoded: its PTS minus its DTS, or else 0.
inline int64_t decode_lead_of(const FrameInfo& info) {
  return info.dts_ns != no_time ? timestamp_of(info) - info.dts_ns : 0;
}

/// The DTS, on the clock of `present_time_ns`. If there is one, no later packet is presented
/// earlier.
inline int64_t decode_time_of(const FrameInfo& info) {
  return info.present_time_ns - decode_lead_of(info);
}

}  // namespace cudaring::packets
