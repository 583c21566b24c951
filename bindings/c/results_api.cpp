#include "bindings/c/detections.hpp"

using namespace cudaring;
using namespace cudaring::c;

cudaring_status cudaring_frame_get_region(cudaring_frame* frame, size_t index,
                                          cudaring_detection* region) {
  return guarded([&] {
    cudaring_frame& handle = required(frame, "frame");
    return get_region(handle.frame, handle.regions, index, region);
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
