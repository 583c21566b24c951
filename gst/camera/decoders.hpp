#pragma once

#include "gst/gobject/factories.hpp"

namespace cudaring::gst {

/// The best decoder for those caps. One that can write into the slots of `sink` on a GPU comes
/// first.
/// @throws Error ErrorCode::incompatible if there is none.
Ref<GstElement> make_decoder(const GstCaps* caps, const Ref<GstElement>& sink);

}  // namespace cudaring::gst
