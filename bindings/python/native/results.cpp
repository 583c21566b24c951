#include "bindings.hpp"

namespace cudaring::python {
namespace {

nb::bytes make_metadata(const nb::bytes& application, const std::vector<RegionTuple>& regions) {
  return to_bytes(
      with_regions(with_application_bytes({}, view_of(application)), to_regions(regions)));
}

nb::dict read_reference_times(const nb::bytes& metadata) {
  nb::dict times;
  for (const auto& [reference, time_ns] : reference_times_in(view_of(metadata))) {
    times[reference.c_str()] = time_ns;
  }
  return times;
}

}  // namespace

std::vector<Region> to_regions(const std::vector<RegionTuple>& given) {
  std::vector<Region> regions;
  regions.reserve(given.size());
  for (const auto& [label, x, y, width, height, confidence, track_id] : given) {
    regions.push_back({label, x, y, width, height, confidence, track_id});
  }
  return regions;
}

nb::list to_list(std::span<const Region> regions, nb::handle region_type) {
  // A named tuple's own constructor is Python code, and takes several times as long.
  const nb::object make = nb::handle(reinterpret_cast<PyObject*>(&PyTuple_Type)).attr("__new__");
  nb::list list;
  for (const auto& [label, x, y, width, height, confidence, track_id] : regions)
    list.append(
        make(region_type, nb::make_tuple(label, x, y, width, height, confidence, track_id)));
  return list;
}

void bind_results(nb::module_& module) {
  module.def("make_metadata", make_metadata);
  module.def("regions_in", [](const nb::bytes& metadata, nb::handle region_type) {
    return to_list(regions_in(view_of(metadata)), region_type);
  });
  module.def("reference_times_in", read_reference_times);
  module.def("application_bytes_in", [](const nb::bytes& metadata) {
    return to_bytes(application_bytes_in(view_of(metadata)));
  });
}

}  // namespace cudaring::python
