#include "base/envelope.hpp"

#include <algorithm>
#include <cmath>

namespace cudaring::envelope {
namespace {

constexpr const char* cut_short = "its metadata or events are cut short";

/// Starts a region's record. Its label follows.
struct RegionHead {
  double x, y, width, height, confidence;
  uint64_t track_id;
  int32_t id, parent_id;
  uint32_t has_confidence, has_track_id;
};
static_assert(sizeof(RegionHead) == 64);

std::optional<Parts> parts_if_envelope(Bytes bytes) {
  if (bytes.size() < sizeof(Head)) return std::nullopt;
  Cursor cursor(bytes, cut_short);
  const auto head = cursor.take<Head>();
  if (head.mark != Head().mark || head.application_bytes > bytes.size() - sizeof head)
    return std::nullopt;
  const Bytes application = cursor.take(head.application_bytes);
  return Parts{application, cursor.rest()};
}

bool needs_envelope(const Parts& parts) {
  return !parts.records.empty() || parts_if_envelope(parts.application);
}

uint32_t as_pixel(double place) {
  return static_cast<uint32_t>(std::clamp<double>(place, 0, INT32_MAX));
}

}  // namespace

size_t Parts::size_on_wire() const {
  const size_t size = application.size() + records.size();
  return size == 0 ? 0 : sizeof(Head) + size;
}

void Parts::write_to(std::byte* wire) const {
  if (size_on_wire() == 0) return;
  const Head head{.application_bytes = static_cast<uint32_t>(application.size())};
  write_parts(wire, {bytes_of(head), application, records});
}

Parts split(Bytes metadata) {
  return parts_if_envelope(metadata).value_or(Parts{metadata});
}

std::vector<std::byte> join(const Parts& parts) {
  if (!needs_envelope(parts)) return {parts.application.begin(), parts.application.end()};
  std::vector<std::byte> metadata(parts.size_on_wire());
  parts.write_to(metadata.data());
  return metadata;
}

Bytes from_wire(Bytes wire) {
  if (wire.empty()) return wire;
  const std::optional<Parts> parts = parts_if_envelope(wire);
  if (!parts) violation("its metadata is malformed");
  return needs_envelope(*parts) ? wire : parts->application;
}

std::vector<Record> read_records(Bytes records) {
  std::vector<Record> result;
  for (Cursor cursor(records, cut_short); !cursor.empty();) result.push_back(cursor.take_record());
  return result;
}

SerializedMeta read_serialized(Cursor record) {
  (void)record.take<uint32_t>();  // The total size.
  const Bytes name = record.take(record.take<uint32_t>());
  (void)record.take<char>();     // The name's terminator.
  (void)record.take<uint8_t>();  // The version of the body.
  return {as_text(name), record};
}

Rectangle covering(const Region& region) {
  const uint32_t x = as_pixel(region.x);
  const uint32_t y = as_pixel(region.y);
  return {x, y, std::max(x, as_pixel(std::ceil(region.x + region.width))) - x,
          std::max(y, as_pixel(std::ceil(region.y + region.height))) - y};
}

void add_region(std::vector<std::byte>& records, const RegionRecord& record) {
  const Region& region = record.region;
  const RegionHead head{.x = region.x,
                        .y = region.y,
                        .width = region.width,
                        .height = region.height,
                        .confidence = region.confidence.value_or(0),
                        .track_id = region.track_id.value_or(0),
                        .id = record.id,
                        .parent_id = record.parent_id,
                        .has_confidence = region.confidence.has_value(),
                        .has_track_id = region.track_id.has_value()};
  append_record(records, Tag::region, bytes_of(head), bytes_of(region.label));
}

RegionRecord read_region(Cursor body) {
  const auto head = body.take<RegionHead>();
  Region region{std::string(as_text(body.rest())), head.x, head.y, head.width, head.height};
  if (head.has_confidence != 0) region.confidence = head.confidence;
  if (head.has_track_id != 0) region.track_id = head.track_id;
  if (const char* const fault = fault_in_numbers(region))
    violation("it sent a region that {}", fault);
  return {std::move(region), head.id, head.parent_id};
}

const char* fault_in_numbers(const Region& region) {
  for (const double number :
       {region.x, region.y, region.width, region.height, region.confidence.value_or(0)}) {
    if (!std::isfinite(number)) return "has a number that is not finite";
  }
  return region.width < 0 || region.height < 0 ? "has a negative width or height" : nullptr;
}

}  // namespace cudaring::envelope
