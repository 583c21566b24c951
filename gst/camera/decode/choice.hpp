// Which of GStreamer's elements decode a camera's pictures, and make them upright.
#pragma once

#include "gst/camera/packet.hpp"
#include "gst/gobject/factories.hpp"

namespace cudaring::camera {

struct DecodingElements {
  gst::Elements chain;
  bool on_gpu = false;
  /// The decoder can be made to give pictures in the order of decoding. libavcodec's H.264 decoder
  /// cannot: it drops those that are out of order. But it finds by itself how long to wait.
  bool takes_no_reordering = false;
  bool is_libav_h264 = false;
};

/// @param device The GPU whose decoders come first, or -1 for none.
/// @throws Error ErrorCode::incompatible if there is no decoder.
DecodingElements choose_elements(const MediaPacket& keyframe, int device);

}  // namespace cudaring::camera
