// Custom metas that hold bytes. GStreamer serializes those as text, at two digits a byte.
#pragma once

#include <gst/gst.h>

#include <optional>

#include "base/records.hpp"

namespace cudaring::gst {

/// The custom meta whose field "bytes" has the application's bytes.
inline constexpr const char* application_meta = "CudaRingMeta";

/// Appends the record of a custom meta with these fields. Those that are a GstBuffer or GBytes go
/// as they are. False if the rest cannot be serialized.
bool write_custom_meta(const GstStructure* given, std::vector<std::byte>& out);

/// Adds that record's meta. Gives its name if this process has not registered it or cannot read it.
std::optional<std::string> read_custom_meta(Cursor body, GstBuffer* buffer);

bool is_application_meta(const GstMeta* meta);

/// Takes the application's bytes out of the fields of a CudaRingMeta. Empty if it has none.
std::vector<std::byte> take_application_bytes(GstStructure* fields);

/// Puts them into the buffer's last CudaRingMeta if that has none, and else into a new one.
void add_application_bytes(Bytes bytes, GstBuffer* buffer);

}  // namespace cudaring::gst
