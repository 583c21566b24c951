// Custom metas that hold bytes. GStreamer serializes those as text, at two digits a byte.
#pragma once

#include <gst/gst.h>

#include <optional>

#include "base/records.hpp"

namespace cudaring::gst {

/// The custom meta whose field "bytes" has the application's bytes.
inline constexpr const char* application_meta = "CudaRingMeta";

/// Appends the record of a custom meta with these fields. GstBuffer and GBytes fields are sent as
/// binary. False if the other fields cannot be serialized.
bool write_custom_meta(const GstStructure* given, std::vector<std::byte>& out);

/// Adds the record's meta to `buffer`. Returns the meta's name if it is unregistered or unreadable.
std::optional<std::string> read_custom_meta(Cursor body, GstBuffer* buffer);

bool is_application_meta(const GstMeta* meta);

/// Takes the application's bytes out of the fields of a CudaRingMeta. Empty if it has none.
std::vector<std::byte> take_application_bytes(GstStructure* fields);

/// Stores `bytes` in the buffer's last CudaRingMeta if that has none, or else in a new one.
void add_application_bytes(Bytes bytes, GstBuffer* buffer);

}  // namespace cudaring::gst
