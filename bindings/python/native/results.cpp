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

}  // namespace

nb::list to_list(std::span<const Region> regions, nb::handle region_type) {
  // A named tuple's own constructor is Python code, and takes several times as long as a tuple's.
  const auto make = reinterpret_cast<newfunc>(PyType_GetSlot(&PyTuple_Type, Py_tp_new));
  // It copies the members, so one tuple serves for all regions.
  const nb::tuple arguments = nb::make_tuple(nb::make_tuple(0, 0, 0, 0, 0, 0, 0));
  const auto set_members = [members = PyTuple_GetItem(arguments.ptr(), 0)](const auto&... values) {
    Py_ssize_t index = 0;
    if ((... || (PyTuple_SetItem(members, index++, nb::cast(values).release().ptr()) != 0)))
      throw nb::python_error();
  };
  nb::list list;
  for (const auto& [label, x, y, width, height, confidence, track_id] : regions) {
    set_members(label, x, y, width, height, confidence, track_id);
    const nb::object region = nb::steal(
        make(reinterpret_cast<PyTypeObject*>(region_type.ptr()), arguments.ptr(), nullptr));
    if (!region) throw nb::python_error();
    list.append(region);
  }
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
