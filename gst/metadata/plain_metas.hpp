// GStreamer's built-in metas that hold a few numbers and bytes, but have no serializer.
#pragma once

#include <gst/gst.h>

#include "base/records.hpp"

namespace cudaring::gst {

/// Appends the meta's record. False if it is not a plain meta.
bool write_plain_meta(const GstMeta* meta, std::vector<std::byte>& out);

/// Adds the record's meta to the buffer, if it is a plain meta.
void read_plain_meta(Record record, GstBuffer* buffer);

}  // namespace cudaring::gst
