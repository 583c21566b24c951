#pragma once

#include <span>

#include "gst/camera/orientation.hpp"

namespace cudaring::command {

/// What GStreamer's muxers cannot be told to write: the time never, and the orientation only from
/// 1.26 on.
struct MovieHeader {
  int64_t creation_time_s = 0;  ///< Since 1970.
  camera::Orientation orientation;

  /// Writes them into a `moov` box, whose first track is the video.
  void apply_to(std::span<uint8_t> moov) const;
};

}  // namespace cudaring::command
