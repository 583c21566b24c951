// The caps that the elements take and give, in either memory.
#pragma once

#include <gst/video/video.h>

#include "cudaring/layout.hpp"
#include "gst/gobject/ref.hpp"

namespace cudaring::gst {

/// All the video that the elements handle, with that in `preferred` memory first.
Ref<GstCaps> all_caps(Memory preferred);
Ref<GstCaps> all_caps_in(Memory memory);

/// The intersection of `caps` and `filter`, in the order of `caps`. `filter` may be null.
GstCaps* filtered(Ref<GstCaps> caps, GstCaps* filter);

/// Whether each buffer is one field, of half the height.
bool has_alternate_fields(const GstCaps* caps);

Memory memory_of(const GstCaps* caps);
Ref<GstCaps> in_memory(const GstCaps* caps, Memory memory);

/// Throws if the caps are not raw video.
GstVideoInfo video_info_of(const GstCaps* caps);

/// Parses a peer's caps, which have to be fixed raw video of that layout. The layout gives the
/// fields that they lack. The result is in system memory.
Ref<GstCaps> parse_caps(std::string_view text, const Layout& layout);

}  // namespace cudaring::gst
