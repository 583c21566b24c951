#include "bindings/c/detections.hpp"
#include "cudaring/regions.hpp"

using namespace cudaring;
using namespace cudaring::c;

struct cudaring_region_producer : RegionProducer {
  using RegionProducer::RegionProducer;
};

cudaring_status cudaring_batch_to_regions(cudaring_batch* batch, const cudaring_detections* rows,
                                          size_t row_count, const char* const* labels,
                                          size_t label_count, double min_confidence,
                                          const cudaring_region_list** lists, size_t* list_count) {
  return guarded([&] {
    required(lists, "lists") = nullptr;
    required(list_count, "list_count") = 0;
    std::vector<Detections> given;
    for (const cudaring_detections& row : array_of(rows, row_count, "rows"))
      given.push_back({array_of(row.values, row.count * row.columns, "values"), row.columns});
    const auto label_of = [names = array_of(labels, label_count, "labels")](size_t number) {
      const bool has_label = number < names.size() && names[number];
      return has_label ? std::optional<std::string>(names[number]) : std::nullopt;
    };

    cudaring_batch& handle = required(batch, "batch");
    handle.regions = handle.batch.sources().to_regions(given, label_of, min_confidence);
    handle.detections.clear();
    handle.lists.clear();
    for (const std::vector<Region>& regions : handle.regions) {
      std::vector<cudaring_detection>& detections = handle.detections.emplace_back(regions.size());
      std::ranges::transform(regions, detections.begin(), detection_of);
      handle.lists.push_back({detections.data(), detections.size()});
    }
    *lists = handle.lists.data();
    *list_count = handle.lists.size();
  });
}

cudaring_status cudaring_region_producer_create(const char* name,
                                                const cudaring_region_producer_options* options,
                                                cudaring_region_producer** producer) {
  return guarded([&] {
    required(producer, "producer") = nullptr;
    const auto given = or_defaults(options, CUDARING_REGION_PRODUCER_OPTIONS_INIT);
    *producer =
        new cudaring_region_producer(RegionProducerOptions{.name = &required(name, "name"),
                                                           .history = Timeout(given.history_ns),
                                                           .dir = given.dir ? given.dir : ""});
  });
}

void cudaring_region_producer_destroy(cudaring_region_producer* producer) {
  delete producer;
}

cudaring_status cudaring_region_producer_publish_batch(cudaring_region_producer* producer,
                                                       const cudaring_batch* batch,
                                                       const cudaring_region_list* lists,
                                                       size_t list_count) {
  return guarded([&] {
    std::vector<std::vector<Region>> given;
    for (const cudaring_region_list& list : array_of(lists, list_count, "lists"))
      given.push_back(regions_from(list.regions, list.count));
    required(producer, "producer").publish(required(batch, "batch").batch, given);
  });
}

cudaring_status cudaring_region_producer_publish_frame(cudaring_region_producer* producer,
                                                       const cudaring_frame* frame,
                                                       const cudaring_detection* regions,
                                                       size_t count) {
  return guarded([&] {
    required(producer, "producer")
        .publish(required(frame, "frame").frame, regions_from(regions, count));
  });
}

cudaring_status cudaring_region_producer_abort(cudaring_region_producer* producer,
                                               const char* reason) {
  return guarded([&] { required(producer, "producer").abort(reason ? reason : ""); });
}

cudaring_status cudaring_packet_get_region(cudaring_packet* packet, size_t index,
                                           cudaring_detection* region) {
  return guarded([&] {
    cudaring_packet& handle = required(packet, "packet");
    return get_region(handle.packet, handle.regions, index, region);
  });
}
