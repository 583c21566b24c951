// The pixel formats that can be drawn on, and the palette in each of them.
#pragma once

#include <gst/video/video.h>

#include "base/region_style.hpp"
#include "gst/gobject/ref.hpp"
#include "kernels/overlay/shapes.hpp"

namespace cudaring::gst {

// A canvas has the colours of `region_palette`, and then that of the texts.
static_assert(overlay::text_colour == region_palette.size());

/// In CUDA memory, and then in system memory.
Ref<GstCaps> drawable_caps();

/// Describes such frames, less their addresses and strides. The format is one of drawable_caps().
overlay::Canvas canvas_for(const GstVideoInfo& info);

}  // namespace cudaring::gst
