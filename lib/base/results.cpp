#include "cudaring/results.hpp"

#include <charconv>
#include <cmath>

#include "base/caps_text.hpp"
#include "base/envelope.hpp"

namespace cudaring {
namespace {

using envelope::Tag;

/// None if the metadata is the application's own, even if that starts as records do.
std::vector<Record> records_in(Bytes metadata) try {
  return envelope::read_records(metadata);
} catch (const Error&) {
  return {};
}

void check_region(const Region& region, size_t index) {
  const auto refuse = [&](std::string_view why) {
    fail(ErrorCode::invalid_argument, "Region {} {}", index, why);
  };
  for (const double number :
       {region.x, region.y, region.width, region.height, region.confidence.value_or(0)}) {
    if (!std::isfinite(number)) refuse("has a number that is not finite");
  }
  if (region.width < 0 || region.height < 0) refuse("has a negative width or height");
  if (printable(region.label) != region.label) refuse("has a label that is not printable UTF-8");
}

/// A field of a GStreamer structure, which is written as caps are.
template <class Number>
std::optional<Number> number_in(std::string_view structure, std::string_view name) {
  const std::string_view text = caps_field(structure, name);
  Number number{};
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc())
    return std::nullopt;
  return std::isfinite(number) ? std::optional(number) : std::nullopt;
}

void read_detection(std::string_view parameter, Region& region) {
  if (media_type_of(parameter) != envelope::detection_parameter) return;
  region.confidence = number_in<double>(parameter, "confidence");
  region.track_id = number_in<uint64_t>(parameter, "track_id");

  // A scaler on the way changes the whole pixels, and leaves the exact place out of date.
  Region exact = region;
  for (const auto& [name, number] :
       {std::pair("x", &exact.x), {"y", &exact.y}, {"w", &exact.width}, {"h", &exact.height}}) {
    *number = number_in<double>(parameter, name).value_or(*number);
  }
  if (envelope::covering(exact) == envelope::covering(region)) region = std::move(exact);
}

std::vector<std::byte> from_hexadecimal(std::string_view digits) {
  std::vector<std::byte> bytes(digits.size() / 2);
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::from_chars(&digits[2 * i], &digits[2 * i] + 2, reinterpret_cast<uint8_t&>(bytes[i]), 16);
  }
  return bytes;
}

}  // namespace

std::vector<std::byte> with_regions(Bytes metadata, std::span<const Region> regions) {
  check_limit("the number of regions", regions.size(), limits::regions, "regions");
  std::vector<Record> records = records_in(metadata);
  if (records.empty() && regions.empty()) return {metadata.begin(), metadata.end()};

  std::vector<std::byte> result;
  if (records.empty()) envelope::add_record(result, Tag::application, metadata);
  for (auto& [tag, body] : records) {
    if (tag != Tag::region && tag != Tag::region_parameter && tag != Tag::analytics) {
      envelope::add_record(result, tag, body.rest());
    }
  }
  for (size_t i = 0; i < regions.size(); ++i) {
    check_region(regions[i], i);
    envelope::add_region(result, regions[i]);
  }
  return result;
}

std::vector<Region> regions_in(Bytes metadata) {
  std::vector<Region> regions;
  for (auto& [tag, body] : records_in(metadata)) {
    if (tag == Tag::region) {
      const envelope::Rectangle place = body.take<envelope::RegionHead>().place;
      regions.push_back({printable(as_text(body.rest())), double(place.x), double(place.y),
                         double(place.width), double(place.height)});
    } else if (tag == Tag::region_parameter && !regions.empty()) {
      read_detection(as_text(body.rest()), regions.back());
    }
  }
  return regions;
}

std::vector<std::byte> application_bytes_in(Bytes metadata) {
  Bytes bytes = metadata;
  try {
    for (auto& [tag, body] : envelope::read_records(metadata)) {
      if (tag == Tag::application) bytes = body.rest();
      if (tag != Tag::serialized) continue;
      // So an element of the first release passes them on, and so it needs them.
      if (auto [name, text] = envelope::read_serialized(body); name == envelope::application_meta) {
        return from_hexadecimal(caps_field(as_text(text.rest()), "bytes"));
      }
    }
  } catch (const Error&) {
    bytes = metadata;  // The application's own, which only start as records do.
  }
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
