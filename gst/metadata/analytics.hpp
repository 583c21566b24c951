// GstAnalyticsRelationMeta, to and from its record. Its detections and a buffer's regions of
// interest are two views of the same regions, so each end makes the one from the other.
#pragma once

#include <gst/video/video.h>

#include <map>
#include <string>
#include <vector>

#include "base/records.hpp"
#include "cudaring/results.hpp"

namespace cudaring::gst {

bool is_analytics_meta(const GstMeta* meta);

/// Regions by their places, to find one that is the same as another. A scaler rounds a detection
/// and a region of interest each in its own way, so the edges may differ a little.
class RegionIndex {
 public:
  void add(Region region);

  /// Null if there is none.
  [[nodiscard]] const Region* find(const Region& region) const;

 private:
  std::multimap<int64_t, Region> by_left_edge_;
};

Region region_of(const GstVideoRegionOfInterestMeta& meta);

/// The buffer's detections, each with the id of its track.
RegionIndex detections_on(GstBuffer* buffer);

/// Appends the meta's record, and a region for each detection that the buffer has no region of
/// interest for. Adds the names of the parts that cannot cross to `left_out`.
void write_analytics(GstMeta* meta, GstBuffer* buffer, std::vector<std::byte>& out,
                     std::vector<std::string>& left_out);

/// Moves the meta to another buffer, if there is one. GStreamer 1.28.1 erases the detections of one
/// that it copies.
void move_analytics(GstBuffer* from, GstBuffer* to);

void read_analytics(Cursor body, GstBuffer* buffer);

/// Adds a detection, and a track if it has one, for each region that the buffer has none for.
void add_detections(const std::vector<Region>& regions, GstBuffer* buffer);

}  // namespace cudaring::gst
