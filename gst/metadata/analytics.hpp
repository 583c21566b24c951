// GstAnalyticsRelationMeta, to and from its record. Its detections and a buffer's regions of
// interest are two views of the same regions, so each end makes the one from the other.
#pragma once

#include <gst/gst.h>

#include <string>
#include <vector>

#include "base/records.hpp"
#include "cudaring/results.hpp"

namespace cudaring::gst {

bool is_analytics_meta(const GstMeta* meta);

/// Appends the meta's record, and a region for each detection that the buffer has no region of
/// interest for. Adds the names of the parts that cannot cross to `left_out`.
void write_analytics(GstMeta* meta, GstBuffer* buffer, std::vector<std::byte>& out,
                     std::vector<std::string>& left_out);

void read_analytics(Cursor body, GstBuffer* buffer);

/// Adds a detection, and a track if it has one, for each region that the buffer has none for.
void add_detections(const std::vector<Region>& regions, GstBuffer* buffer);

}  // namespace cudaring::gst
