// Caps, tags and structures, from a peer's text. Garbage is thrown as ErrorCode::protocol.
#pragma once

#include <gst/gst.h>

#include <string>

#include "cudaring/common.hpp"
#include "gst/gobject/ref.hpp"

namespace cudaring::gst {

/// Whether the text's brackets are nested shallowly enough for GStreamer's recursive parsers.
bool is_shallow(Bytes bytes);

/// The text, which has to be UTF-8.
std::string checked_name(Bytes bytes);

/// Checks serialized values, and gives them ready to parse. A value of a type that this process
/// lacks is turned into a string, since GStreamer would otherwise reject the whole text.
std::string checked_text(Bytes bytes);

CUDARING_API Ref<GstCaps> parse_fixed_caps(std::string_view text);

}  // namespace cudaring::gst
