// Converts regions to and from GStreamer's two forms: region-of-interest metas, and analytics
// detections. A source adds both forms, and a sink merges them into one region.
#pragma once

#include <gst/video/video.h>

#include <optional>
#include <span>

#include "cudaring/results.hpp"
#include "gst/gobject/ref.hpp"
#include "gst/metadata/analytics.hpp"

namespace cudaring::gst {

/// The buffer's regions of interest, and the detections that match none of them.
std::vector<Region> regions_on(GstBuffer* buffer);

/// Adds the regions in both forms, and keeps the metas that the buffer has. No memory is copied.
Ref<GstBuffer> with_regions_added(Ref<GstBuffer> buffer, std::span<const Region> regions);

/// Appends a record for each region of interest, and for each detection that matches none of them.
/// Adds the names of the parameters that cannot be serialized to `left_out`.
void write_regions(std::span<GstVideoRegionOfInterestMeta* const> metas, const Analytics& analytics,
                   const LabelReader& labels, std::vector<std::byte>& records,
                   std::vector<std::string>& left_out);

/// Adds a frame's region records to its buffer, as region-of-interest metas.
class RegionReader {
 public:
  RegionReader(GstBuffer* buffer, LabelWriter& labels) : buffer_(buffer), labels_(labels) {}

  void read_region(Cursor body);
  GstVideoRegionOfInterestMeta& add(Region region);

  /// Adds a parameter to the last region. False if it cannot be parsed.
  bool read_parameter(Cursor body);

  /// Adds the detections and the tracks that the regions have and the analytics lack. False if the
  /// tracks were too many to add, and are only in the regions of interest.
  bool complete(std::optional<Analytics>& analytics) const;

 private:
  GstBuffer* buffer_;
  LabelWriter& labels_;
  std::vector<Region> regions_;
  std::vector<GstVideoRegionOfInterestMeta*> metas_;  // One for each of `regions_`.
};

}  // namespace cudaring::gst
