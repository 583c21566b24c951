#pragma once

#include <gst/gst.h>

#include "cudaring/common.hpp"

namespace cudaring::gst {

/// A custom query, which only a source with `delivery=lossless` answers.
inline constexpr const char* lossless_query = "cudaring-lossless";

/// A custom query that a source sends downstream as it starts. Each cudaringregions adds the frames
/// that may wait in it to the field "frames".
inline constexpr const char* held_frames_query = "cudaring-held-frames";

/// Registers the debug category and the metas. Called when the plugin loads, and by programs that
/// link it.
CUDARING_API void initialize();

GType sink_type();
GType source_type();
GType packet_sink_type();
GType packet_source_type();
GType camera_type();
GType regions_type();
GType overlay_type();
GType device_provider_type();
GType test_source_type();
GType test_sink_type();

}  // namespace cudaring::gst
