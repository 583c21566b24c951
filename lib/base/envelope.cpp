#include "base/envelope.hpp"

#include <algorithm>
#include <cmath>

namespace cudaring::envelope {
namespace {

constexpr uint32_t magic = 0x53475243;  // "CRGS"
constexpr const char* cut_short = "its metadata or events are cut short";

uint32_t as_pixel(double place) {
  return static_cast<uint32_t>(std::clamp<double>(place, 0, INT32_MAX));
}

}  // namespace

void add_record(std::vector<std::byte>& out, uint32_t tag, Bytes head, Bytes tail) {
  if (out.empty()) append_bytes(out, bytes_of(magic));
  append_record(out, tag, head, tail);
}

bool are_records(Bytes bytes) {
  return bytes.size() >= sizeof magic && Cursor(bytes, cut_short).take<uint32_t>() == magic;
}

std::vector<Record> read_records(Bytes bytes) {
  std::vector<Record> records;
  if (!are_records(bytes)) return records;
  for (Cursor cursor(bytes.subspan(sizeof magic), cut_short); !cursor.empty();) {
    records.push_back(cursor.take_record());
  }
  return records;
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

void add_region(std::vector<std::byte>& out, const Region& region) {
  add_record(out, Tag::region, bytes_of(RegionHead{covering(region)}), bytes_of(region.label));
  add_detection_parameter(out, region);
}

void add_detection_parameter(std::vector<std::byte>& out, const Region& region) {
  const Rectangle place = covering(region);
  std::string fields;
  if (region.confidence) fields += fmt::format(", confidence=(double){}", *region.confidence);
  if (region.track_id) fields += fmt::format(", track_id=(guint64){}", *region.track_id);
  if (region.x != place.x || region.y != place.y || region.width != place.width ||
      region.height != place.height) {
    // With (d) for (double), 4,096 regions fit in a frame's metadata.
    fields += fmt::format(", x=(d){}, y=(d){}, w=(d){}, h=(d){}", region.x, region.y, region.width,
                          region.height);
  }
  if (!fields.empty())
    add_record(out, Tag::region_parameter, bytes_of(detection_parameter + fields + ";"));
}

}  // namespace cudaring::envelope
