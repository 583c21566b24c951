// RegionProducer, and the conversion of a model's detections for it.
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

/// The class's label, or else its number as a str.
nb::object label_in(nb::handle labels, size_t class_number) {
  const nb::int_ number(class_number);
  nb::object label = nb::none();
  try {
    if (!labels.is_none()) label = labels[number];
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_LookupError)) throw;
  }
  if (label.is_none()) return nb::str(number);
  if (std::string_view utf8; !nb::try_cast(label, utf8)) {
    throw nb::type_error(fmt::format("The label of class {} is not text, but {:.80}", class_number,
                                     nb::repr(label).c_str())
                             .c_str());
  }
  return nb::steal(PyUnicode_FromObject(label.ptr()));  // A plain str, also for an enum's member.
}

/// Splits the detections of all rows. `shapes` has each row's count and columns.
template <class Number>
std::vector<Detections> rows_in(const nb::bytes& numbers, const nb::list& shapes) {
  std::vector<Detections> rows;
  rows.reserve(shapes.size());
  std::span rest(static_cast<const Number*>(numbers.data()), numbers.size() / sizeof(Number));
  for (const nb::handle given : shapes) {
    const auto shape = nb::cast<nb::tuple>(given);
    const auto columns = nb::cast<size_t>(shape[1]);
    const size_t size = nb::cast<size_t>(shape[0]) * columns;
    if (size > rest.size()) throw nb::value_error("The detections are cut short");
    rows.push_back({rest.first(size), columns});
    rest = rest.subspan(size);
  }
  return rows;
}

std::vector<nb::list> detections_to_regions(const BatchSources& sources, const nb::bytes& numbers,
                                            size_t number_bytes, const nb::list& shapes,
                                            nb::handle labels, double min_confidence,
                                            nb::handle region_type) {
  const std::vector<Detections> rows = number_bytes == sizeof(float)
                                           ? rows_in<float>(numbers, shapes)
                                           : rows_in<double>(numbers, shapes);
  const RegionMaker maker(region_type);
  std::vector<nb::list> lists(sources.frames.size());
  std::array<nb::object, 128> first_labels;  // Each of these is looked up only once.
  const auto add = [&](size_t frame_index, size_t class_number, const Region& region) {
    nb::object other;
    nb::object& label = class_number < first_labels.size() ? first_labels[class_number] : other;
    if (!label) label = label_in(labels, class_number);
    lists[frame_index].append(maker.make(label, region));
  };
  sources.for_each_region(rows, min_confidence, add);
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
      .def("to_regions", detections_to_regions, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg(), nb::arg());

  bind_stopping<NativeRegionProducer>(module, "NativeRegionProducer")
      .def(nb::init<std::string, int64_t, const nb::bytes&>())
      .def("publish", [](const NativeRegionProducer& self, const BatchSources& batch,
                         const Lists& lists) { self.publish(batch.frames, lists); })
      .def("publish", [](const NativeRegionProducer& self, const FrameId& frame,
                         const Lists& lists) { self.publish({&frame, 1}, lists); });
}

}  // namespace cudaring::python
