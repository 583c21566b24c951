// Custom metas that hold bytes. GStreamer serializes those as text, at two digits a byte.
#pragma once

#include <gst/gst.h>

#include <optional>

#include "base/records.hpp"

namespace cudaring::gst {

/// Appends the meta's record, with its GstBuffer and GBytes fields as they are. False if the rest
/// cannot be serialized.
bool write_custom_meta(const GstCustomMeta& meta, std::vector<std::byte>& out);

/// Adds that record's meta. Gives its name if this process has not registered it or cannot read it.
std::optional<std::string> read_custom_meta(Cursor body, GstBuffer* buffer);

/// The bytes of a CudaRingMeta that has nothing else, and else nothing.
std::optional<std::vector<std::byte>> application_bytes_of(const GstMeta* meta);

void add_application_meta(Bytes bytes, GstBuffer* buffer);

}  // namespace cudaring::gst
