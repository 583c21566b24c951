// The metas of GStreamer's own that are a few numbers and bytes, and that it cannot serialize.
#pragma once

#include <gst/gst.h>

#include "base/records.hpp"

namespace cudaring::gst {

/// Appends the meta's record. False if it is none of those.
bool write_plain_meta(const GstMeta* meta, std::vector<std::byte>& out);

/// Adds the record's meta to the buffer, if it is one of those.
void read_plain_meta(Record record, GstBuffer* buffer);

}  // namespace cudaring::gst
