// Which of GStreamer's elements decode a camera's pictures, and make them upright.
#pragma once

#include "gst/camera/packet.hpp"
#include "gst/gobject/factories.hpp"

namespace cudaring::camera {

/// Whether frames are needed one by one, or only all of them as soon as possible.
enum class Urgency : uint8_t {
  each_frame,
  /// A GPU's decoder works a few pictures ahead, which is a fifth faster. So it has to be drained.
  throughput,
};

struct DecodingElements {
  gst::Elements chain;
  bool on_gpu = false;
  /// Whether the decoder can be made to output pictures in decoding order. libavcodec's H.264
  /// decoder cannot: it drops out-of-order pictures. But it finds the reorder depth by itself.
  bool takes_no_reordering = false;
  bool is_libav_h264 = false;
};

/// @param device The GPU whose decoders come first, or -1 for none.
/// @throws Error ErrorCode::incompatible if there is no decoder.
DecodingElements choose_elements(const MediaPacket& keyframe, int device, Urgency urgency);

}  // namespace cudaring::camera
