// Converts between a Region and its C form, a cudaring_detection.
#pragma once

#include "bindings/c/boundary.hpp"

namespace cudaring::c {

inline std::vector<Region> regions_from(const cudaring_detection* given, size_t count) {
  check_limit("the number of regions", count, limits::regions, "regions");
  std::vector<Region> regions;
  for (const cudaring_detection& one : array_of(given, count, "regions")) {
    Region& region = regions.emplace_back(
        Region{one.label ? one.label : "", one.x, one.y, one.width, one.height});
    if (one.has_confidence != 0) region.confidence = one.confidence;
    if (one.has_track_id != 0) region.track_id = one.track_id;
  }
  return regions;
}

/// Its label points into `region`.
inline cudaring_detection detection_of(const Region& region) {
  return {.label = region.label.c_str(),
          .x = region.x,
          .y = region.y,
          .width = region.width,
          .height = region.height,
          .has_confidence = region.confidence.has_value(),
          .has_track_id = region.track_id.has_value(),
          .confidence = region.confidence.value_or(0),
          .track_id = region.track_id.value_or(0)};
}

/// Reads one region of a Frame or a Packet. The first call parses them all into `parsed`.
Status get_region(const auto& carrier, std::optional<std::vector<Region>>& parsed, size_t index,
                  cudaring_detection* region) {
  if (!parsed) parsed = carrier.regions();
  if (index >= parsed->size()) return Status::ended;
  required(region, "region") = detection_of((*parsed)[index]);
  return Status::ok;
}

}  // namespace cudaring::c
