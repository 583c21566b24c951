// RegionProducer, and the conversion of a model's detections for it.
#include <nanobind/stl/pair.h>

#include "ends.hpp"

namespace cudaring::python {
namespace {

/// For x and for y of each row: the scale, the offset and the bounds.
nb::list source_maps(const BatchSources& sources) {
  nb::list maps;
  for (const BatchSources::Row& row : sources.rows) {
    const auto& [scale, offset, bounds] = row.map;
    maps.append(nb::make_tuple(nb::make_tuple(scale[0], offset[0], bounds[0], bounds[2]),
                               nb::make_tuple(scale[1], offset[1], bounds[1], bounds[3])));
  }
  return maps;
}

std::optional<std::string> label_in(nb::handle labels, size_t class_number) {
  if (labels.is_none()) return std::nullopt;
  try {
    const nb::object label = labels[nb::int_(class_number)];
    if (label.is_none()) return std::nullopt;
    std::string text;
    if (!nb::isinstance<nb::bytes>(label) && nb::try_cast(nb::str(nb::handle(label)), text))
      return text;
    throw nb::type_error(fmt::format("The label of class {} is not text", class_number).c_str());
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_LookupError)) throw;
    return std::nullopt;
  }
}

/// `numbers` has the detections of all rows as doubles, and `shapes` has each row's count and
/// columns.
nb::list detections_to_regions(const BatchSources& sources, const nb::bytes& numbers,
                               const std::vector<std::pair<size_t, size_t>>& shapes,
                               nb::handle labels, double min_confidence, nb::handle region_type) {
  std::vector<Detections> rows;
  std::span rest(static_cast<const double*>(numbers.data()), numbers.size() / sizeof(double));
  for (const auto& [count, columns] : shapes) {
    if (count * columns > rest.size()) throw nb::value_error("The detections are cut short");
    rows.push_back({rest.first(count * columns), columns});
    rest = rest.subspan(count * columns);
  }
  const auto label_of = [labels](size_t number) { return label_in(labels, number); };
  nb::list lists;
  for (const std::vector<Region>& regions : sources.to_regions(rows, label_of, min_confidence))
    lists.append(to_list(regions, region_type));
  return lists;
}

struct NativeRegionProducer {
  NativeRegionProducer(std::string name, int64_t history_ns, const nb::bytes& dir)
      : producer(std::make_shared<RegionProducer>(
            RegionProducerOptions{.name = std::move(name),
                                  .history = Timeout(history_ns),
                                  .dir = to_text(dir),
                                  .on_event = warnings_to(inbox)})) {}
  NativeRegionProducer(const NativeRegionProducer&) = delete;
  NativeRegionProducer& operator=(const NativeRegionProducer&) = delete;
  ~NativeRegionProducer() {
    const WithoutGil unlocked;
    producer.reset();
  }

  void publish(std::span<const FrameId> frames,
               const std::vector<std::vector<Region>>& lists) const {
    const WithoutGil unlocked;
    producer->publish(frames, lists);
  }

  const std::shared_ptr<Inbox> inbox = std::make_shared<Inbox>();
  std::shared_ptr<RegionProducer> producer;
};

}  // namespace

void bind_regions(nb::module_& module) {
  using Lists = std::vector<std::vector<Region>>;
  module.attr("default_region_history_ns") = RegionProducerOptions().history.count();
  const nb::class_<FrameId> opaque(module, "FrameId");

  nb::class_<BatchSources>(module, "BatchSources")
      .def("maps", source_maps)
      .def("to_regions", detections_to_regions, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
           nb::arg());

  bind_stopping<NativeRegionProducer>(module, "NativeRegionProducer")
      .def(nb::init<std::string, int64_t, const nb::bytes&>())
      .def("publish", [](const NativeRegionProducer& self, const BatchSources& batch,
                         const Lists& lists) { self.publish(batch.frames, lists); })
      .def("publish", [](const NativeRegionProducer& self, const FrameId& frame,
                         const Lists& lists) { self.publish({&frame, 1}, lists); });
}

}  // namespace cudaring::python
