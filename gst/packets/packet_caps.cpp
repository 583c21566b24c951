#include "gst/packets/packet_caps.hpp"

#include <gst/pbutils/descriptions.h>

#include "base/fail.hpp"
#include "gst/metadata/peer_text.hpp"

namespace cudaring::gst {

bool is_in_system_memory(const GstCaps* caps) {
  const GstCapsFeatures* const features = gst_caps_get_features(caps, 0);
  for (guint i = 0; i < gst_caps_features_get_size(features); ++i) {
    const std::string_view name = gst_caps_features_get_nth(features, i);
    if (name.starts_with("memory:") && name != GST_CAPS_FEATURE_MEMORY_SYSTEM_MEMORY) return false;
  }
  return true;
}

Ref<GstCaps> parse_packet_caps(std::string_view text) {
  Ref<GstCaps> caps = parse_fixed_caps(text);
  if (!is_in_system_memory(caps.get())) {
    violation("its caps are not for system memory: {}", text.substr(0, 200));
  }
  return caps;
}

std::vector<GstBuffer*> stream_headers_in(const GstCaps* caps) {
  std::vector<GstBuffer*> headers;
  const GValue* const parts =
      gst_structure_get_value(gst_caps_get_structure(caps, 0), "streamheader");
  for (guint i = 0; parts && GST_VALUE_HOLDS_ARRAY(parts) && i < gst_value_array_get_size(parts);
       ++i) {
    const GValue* const part = gst_value_array_get_value(parts, i);
    if (GST_VALUE_HOLDS_BUFFER(part) && gst_value_get_buffer(part))
      headers.push_back(gst_value_get_buffer(part));
  }
  return headers;
}

Ref<GstBuffer> stream_header_of(const GstCaps* caps) {
  Ref header(gst_buffer_new());
  for (GstBuffer* const part : stream_headers_in(caps))
    gst_buffer_copy_into(header.get(), part, GST_BUFFER_COPY_MEMORY, 0, -1);
  return header;
}

bool is_container(const GstCaps* caps) {
  return (gst_pb_utils_get_caps_description_flags(caps) &
          GST_PBUTILS_CAPS_DESCRIPTION_FLAG_CONTAINER) != 0;
}

}  // namespace cudaring::gst
