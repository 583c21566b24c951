// What the packet elements have to know of caps, which they otherwise only pass on.
#pragma once

#include <string_view>

#include "gst/gobject/ref.hpp"

namespace cudaring::gst {

/// Whether buffers with these caps are plain bytes, and not a GPU's memory, say.
bool is_in_system_memory(const GstCaps* caps);

/// Parses a peer's caps. Anything but fixed caps in system memory is thrown as ErrorCode::protocol.
Ref<GstCaps> parse_packet_caps(std::string_view text);

/// The buffers of the caps' streamheader field, as one. It is empty if there is no such field.
Ref<GstBuffer> stream_header_of(const GstCaps* caps);

/// Whether the stream is one such as MPEG-TS or Matroska. A reader of those needs the stream header
/// among the bytes, and a decoder takes it from the caps.
bool is_container(const GstCaps* caps);

}  // namespace cudaring::gst
