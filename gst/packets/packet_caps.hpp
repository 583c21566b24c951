// What the packet elements have to know of caps, which they otherwise only pass on.
#pragma once

#include <string_view>
#include <vector>

#include "gst/gobject/ref.hpp"

namespace cudaring::gst {

/// Whether buffers with these caps are in system memory, as opposed to GPU memory, for example.
bool is_in_system_memory(const GstCaps* caps);

/// Parses a peer's caps. Anything but fixed caps in system memory is thrown as ErrorCode::protocol.
Ref<GstCaps> parse_packet_caps(std::string_view text);

/// The caps' streamheader buffers, which the caps own. Empty if there is no such field.
std::vector<GstBuffer*> stream_headers_in(const GstCaps* caps);

/// The same buffers, joined into one.
Ref<GstBuffer> stream_header_of(const GstCaps* caps);

/// Whether the stream is a container such as MPEG-TS or Matroska. A demuxer needs the stream header
/// in the data, whereas a decoder takes it from the caps.
bool is_container(const GstCaps* caps);

}  // namespace cudaring::gst
