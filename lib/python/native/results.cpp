#include <nanobind/stl/tuple.h>

#include "bindings.hpp"

namespace cudaring::python {
namespace {

/// The fields of a cudaring.Region, in their order.
using RegionTuple = std::tuple<std::string, double, double, double, double, std::optional<double>,
                               std::optional<uint64_t>>;

nb::bytes replace_regions(const nb::bytes& metadata, const std::vector<RegionTuple>& given) {
  std::vector<Region> regions;
  regions.reserve(given.size());
  for (const auto& [label, x, y, width, height, confidence, track_id] : given) {
    regions.push_back({label, x, y, width, height, confidence, track_id});
  }
  return to_bytes(with_regions(view_of(metadata), regions));
}

std::vector<RegionTuple> read_regions(const nb::bytes& metadata) {
  std::vector<RegionTuple> regions;
  for (auto& [label, x, y, width, height, confidence, track_id] : regions_in(view_of(metadata))) {
    regions.emplace_back(std::move(label), x, y, width, height, confidence, track_id);
  }
  return regions;
}

nb::dict read_reference_times(const nb::bytes& metadata) {
  nb::dict times;
  for (const auto& [reference, time_ns] : reference_times_in(view_of(metadata))) {
    times[reference.c_str()] = time_ns;
  }
  return times;
}

}  // namespace

void bind_results(nb::module_& module) {
  module.def("with_regions", replace_regions);
  module.def("regions_in", read_regions);
  module.def("reference_times_in", read_reference_times);
  module.def("application_bytes_in", [](const nb::bytes& metadata) {
    return to_bytes(application_bytes_in(view_of(metadata)));
  });
}

}  // namespace cudaring::python
