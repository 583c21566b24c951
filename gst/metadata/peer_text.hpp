// Caps, tags and structures, from a peer's text. Garbage is thrown as ErrorCode::protocol.
#pragma once

#include <gst/gst.h>

#include <string>

#include "cudaring/layout.hpp"
#include "gst/gobject/ref.hpp"

namespace cudaring::gst {

/// Whether its brackets nest little enough for GStreamer's recursive parsers.
bool is_shallow(Bytes bytes);

/// The text, which has to be UTF-8.
std::string checked_name(Bytes bytes);

/// Serialized values, made fit to parse. One of a type that this process lacks becomes a string,
/// where GStreamer would give up on all of them.
std::string checked_text(Bytes bytes);

/// Caps in system memory, which have to be fixed raw video of that layout.
Ref<GstCaps> parse_caps(std::string_view text, const Layout& layout);

}  // namespace cudaring::gst
