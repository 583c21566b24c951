#pragma once

#include <span>

#include "gst/camera/orientation.hpp"

namespace cudaring::command {

/// Fields that GStreamer's muxers cannot write: the creation time, and before 1.26 the orientation.
struct MovieHeader {
  int64_t creation_time_s = 0;  ///< Since 1970.
  camera::Orientation orientation;

  /// Writes the fields into a `moov` box, whose first track is the video.
  void apply_to(std::span<uint8_t> moov) const;
};

}  // namespace cudaring::command
