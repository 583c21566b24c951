#pragma once

#include "gst/gobject/factories.hpp"

namespace cudaring::gst {

/// The best decoder for those caps. If `sink` has its ring on a GPU, one that can write into its
/// slots comes first.
/// @throws Error ErrorCode::incompatible if there is none.
Ref<GstElement> make_decoder(const GstCaps* caps, const Ref<GstElement>& sink);

}  // namespace cudaring::gst
