#include "bindings/c/boundary.hpp"

using namespace cudaring;
using namespace cudaring::c;

namespace {

std::vector<Region> regions_from(const cudaring_detection* given, size_t count) {
  check_limit("the number of regions", count, limits::regions, "regions");
  if (count > 0) required(given, "regions");
  std::vector<Region> regions;
  for (const cudaring_detection& one : std::span(given, count)) {
    Region& region = regions.emplace_back(
        Region{one.label ? one.label : "", one.x, one.y, one.width, one.height});
    if (one.has_confidence != 0) region.confidence = one.confidence;
    if (one.has_track_id != 0) region.track_id = one.track_id;
  }
  return regions;
}

}  // namespace

cudaring_status cudaring_frame_get_region(cudaring_frame* frame, size_t index,
                                          cudaring_detection* region) {
  return guarded([&] {
    auto& regions = required(frame, "frame").regions;
    if (!regions) regions = frame->frame.regions();
    if (index >= regions->size()) return Status::ended;
    const Region& found = (*regions)[index];
    required(region, "region") = {.label = found.label.c_str(),
                                  .x = found.x,
                                  .y = found.y,
                                  .width = found.width,
                                  .height = found.height,
                                  .has_confidence = found.confidence.has_value(),
                                  .has_track_id = found.track_id.has_value(),
                                  .confidence = found.confidence.value_or(0),
                                  .track_id = found.track_id.value_or(0)};
    return Status::ok;
  });
}

cudaring_status cudaring_frame_get_reference_time(cudaring_frame* frame, size_t index,
                                                  const char** reference, uint64_t* time_ns) {
  return guarded([&] {
    auto& times = required(frame, "frame").reference_times;
    if (!times) times = frame->frame.reference_times();
    if (index >= times->size()) return Status::ended;
    required(reference, "reference") = (*times)[index].reference.c_str();
    required(time_ns, "time_ns") = (*times)[index].time_ns;
    return Status::ok;
  });
}

cudaring_status cudaring_slot_set_regions(cudaring_slot* slot, const cudaring_detection* regions,
                                          size_t count) {
  return guarded([&] { required(slot, "slot").regions = regions_from(regions, count); });
}

cudaring_status cudaring_producer_publish_frame(cudaring_producer* producer, cudaring_frame* frame,
                                                const cudaring_detection* regions, size_t count,
                                                int64_t timeout_ns) {
  return guarded([&] {
    const std::vector<Region> given = regions_from(regions, count);
    std::optional<std::span<const Region>> replacement;
    if (regions) replacement = given;
    return required(producer, "producer")
        .producer.publish(required(frame, "frame").frame, replacement, timeout_of(timeout_ns));
  });
}
