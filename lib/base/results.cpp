#include "cudaring/results.hpp"

#include "base/envelope.hpp"

namespace cudaring {
namespace {

using envelope::Tag;

std::vector<Record> records_in(Bytes metadata) {
  return envelope::read_records(envelope::split(metadata).records);
}

void check_region(const Region& region, size_t index) {
  if (const char* const fault = envelope::fault_in_numbers(region))
    fail(ErrorCode::invalid_argument, "Region {} {}", index, fault);
  if (printable(region.label) != region.label) {
    fail(ErrorCode::invalid_argument,
         "Region {} has a label that is not printable UTF-8: \"{:.80}\"", index,
         printable(region.label));
  }
}

}  // namespace

std::vector<std::byte> with_regions(Bytes metadata, std::span<const Region> regions) {
  check_limit("the number of regions", regions.size(), limits::regions, "regions");
  std::vector<std::byte> records;
  records.reserve(regions.size() * 96);  // With a label of 24 bytes.
  for (auto& [tag, body] : records_in(metadata)) {
    if (tag != Tag::region && tag != Tag::region_parameter && tag != Tag::analytics)
      append_record(records, tag, body.rest());
  }
  for (size_t i = 0; i < regions.size(); ++i) {
    check_region(regions[i], i);
    envelope::add_region(records, {regions[i]});
  }
  return envelope::join({envelope::split(metadata).application, records});
}

std::vector<std::byte> with_application_bytes(Bytes metadata, Bytes bytes) {
  return envelope::join({bytes, envelope::split(metadata).records});
}

std::vector<Region> regions_in(Bytes metadata) {
  std::vector<Region> regions;
  for (const auto& [tag, body] : records_in(metadata)) {
    if (tag != Tag::region) continue;
    Region& region = regions.emplace_back(envelope::read_region(body).region);
    region.label = printable(region.label);
  }
  return regions;
}

std::vector<std::byte> application_bytes_in(Bytes metadata) {
  const Bytes bytes = envelope::split(metadata).application;
  return {bytes.begin(), bytes.end()};
}

std::vector<ReferenceTime> reference_times_in(Bytes metadata) {
  std::vector<ReferenceTime> times;
  for (const Record& record : records_in(metadata)) {
    if (record.tag != Tag::serialized) continue;
    auto [name, body] = envelope::read_serialized(record.body);
    if (name != "GstReferenceTimestampMeta") continue;
    const auto time_ns = body.take<uint64_t>();
    (void)body.take<uint64_t>();  // The duration.
    const std::string_view caps = as_text(body.rest());
    times.push_back({printable(caps.substr(0, caps.find('\0'))), time_ns});
  }
  return times;
}

}  // namespace cudaring
