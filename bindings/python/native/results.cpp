#include "bindings.hpp"

namespace cudaring::python {
namespace {

nb::bytes make_metadata(const nb::bytes& application, const std::vector<Region>& regions) {
  return to_bytes(with_regions(with_application_bytes({}, view_of(application)), regions));
}

nb::dict read_reference_times(const nb::bytes& metadata) {
  nb::dict times;
  for (const auto& [reference, time_ns] : reference_times_in(view_of(metadata))) {
    times[reference.c_str()] = time_ns;
  }
  return times;
}

nb::list read_regions(const nb::bytes& metadata, nb::handle region_type) {
  const RegionMaker maker(region_type);
  nb::list list;
  for (const Region& region : regions_in(view_of(metadata)))
    list.append(maker.make(nb::cast(region.label), region));
  return list;
}

}  // namespace

nb::object RegionMaker::make(nb::handle label, const Region& region) const {
  const auto set_members = [members = PyTuple_GetItem(arguments_.ptr(), 0)](const auto&... values) {
    Py_ssize_t index = 0;
    return (... && (PyTuple_SetItem(members, index++, nb::cast(values).release().ptr()) == 0));
  };
  if (!set_members(label, region.x, region.y, region.width, region.height, region.confidence,
                   region.track_id)) {
    throw nb::python_error();
  }
  auto* const type = reinterpret_cast<PyTypeObject*>(type_.ptr());
  nb::object result = nb::steal(new_tuple_(type, arguments_.ptr(), nullptr));
  if (!result) throw nb::python_error();
  return result;
}

void bind_results(nb::module_& module) {
  module.def("make_metadata", make_metadata);
  module.def("regions_in", read_regions);
  module.def("reference_times_in", read_reference_times);
  module.def("application_bytes_in", [](const nb::bytes& metadata) {
    return to_bytes(application_bytes_in(view_of(metadata)));
  });
}

}  // namespace cudaring::python
