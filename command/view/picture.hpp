#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/region_timeline.hpp"

namespace cudaring::command {

/// The codec string of a JPEG, which every browser decodes without WebCodecs.
inline constexpr std::string_view jpeg_codec = "jpeg";

/// The name of every consumer of `view`, in the rings' statistics.
inline constexpr const char* viewer_name = "cudaring view";

/// A compressed picture on its way to a browser. page/messages.js describes what the page gets.
struct Picture {
  RegionTimeline::Key key;
  int64_t publish_time_ns = 0;
  std::string codec{jpeg_codec};
  bool keyframe = true;
  bool restarts = false;
  double pixel_aspect = 1;
  std::string orientation;
  Bytes data;
  std::shared_ptr<const void> owner;  ///< Keeps `data` valid.
  RegionResult own_regions;           ///< Those that came with the frame.
};

}  // namespace cudaring::command
