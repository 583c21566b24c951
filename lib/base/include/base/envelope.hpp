// How several things share a frame's metadata, or its stream data: "CRGS", then tagged records.
// Metadata that starts otherwise is all the application's own. All of this is wire protocol.
#pragma once

#include "base/records.hpp"
#include "cudaring/results.hpp"

namespace cudaring::envelope {

/// The tags in a frame's metadata. docs/protocol.md says what each record holds.
enum Tag : uint8_t {
  serialized = 1,
  region = 2,
  region_parameter = 3,
  time_code = 4,
  caption = 5,
  crop = 6,
  application = 7,
  custom = 8,
  analytics = 9,
  sei = 10,
  afd = 11,
  bar = 12,
  ancillary = 13,
  audio_clipping = 14,
};

/// The GStreamer custom meta whose field "bytes" has the application's metadata.
inline constexpr const char* application_meta = "CudaRingMeta";

/// The region's parameter that has what a GStreamer region of interest has no member for.
inline constexpr const char* detection_parameter = "detection";

struct Rectangle {
  uint32_t x, y, width, height;
  bool operator==(const Rectangle&) const = default;
};

/// Starts a region's record. Its label follows.
struct RegionHead {
  Rectangle place;
  int32_t id, parent_id;
};
static_assert(sizeof(Rectangle) == 16 && sizeof(RegionHead) == 24);

/// Appends a record, and before the first one "CRGS".
void add_record(std::vector<std::byte>& out, uint32_t tag, Bytes head, Bytes tail = {});

bool are_records(Bytes bytes);

/// Gives none unless are_records(). Records that are cut short are a violation.
std::vector<Record> read_records(Bytes bytes);

/// What gst_meta_serialize() makes of a meta.
struct SerializedMeta {
  std::string_view name;  ///< Of its type.
  Cursor body;
};
SerializedMeta read_serialized(Cursor record);

/// The whole pixels that the region touches, less those left of the frame or above it.
Rectangle covering(const Region& region);

/// Appends only the region's parameter, if it needs one.
void add_detection_parameter(std::vector<std::byte>& out, const Region& region);

/// Appends the region's record, and its parameter if it needs one. Its numbers are finite.
void add_region(std::vector<std::byte>& out, const Region& region);

}  // namespace cudaring::envelope
