// How the application's bytes, regions and GStreamer's metas share a frame's metadata. An envelope
// is a Head, the application's bytes, then tagged records. All of this is wire protocol.
//
// On the wire, metadata is empty or an envelope. FrameInfo::metadata may also be the application's
// bytes alone. Head::mark distinguishes the two.
#pragma once

#include <array>

#include "base/records.hpp"
#include "cudaring/results.hpp"

namespace cudaring::envelope {

/// The tags of the records. docs/internals/protocol.md says what each holds.
enum Tag : uint8_t {
  serialized = 1,
  region = 2,
  region_parameter = 3,
  time_code = 4,
  caption = 5,
  crop = 6,
  custom = 8,
  analytics = 9,
  sei = 10,
  afd = 11,
  bar = 12,
  ancillary = 13,
  audio_clipping = 14,
};

struct Head {
  std::array<uint8_t, 8> mark{0x89, 'C', 'R', 'G', 'M', 0xff, 0x00, 0x02};
  uint32_t application_bytes = 0;
};
static_assert(sizeof(Head) == 12);

/// The head does not count against limits::metadata_bytes.
inline constexpr size_t max_bytes = sizeof(Head) + limits::metadata_bytes;

struct Parts {
  Bytes application;
  Bytes records;

  /// The bytes of the envelope. There is none if both parts are empty.
  [[nodiscard]] size_t size_on_wire() const;
  void write_to(std::byte* wire) const;
};

/// The parts of a FrameInfo::metadata.
Parts split(Bytes metadata);

/// Makes a FrameInfo::metadata, which is an envelope only where it has to be.
std::vector<std::byte> join(const Parts& parts);

/// Like join(), but returns a view of a peer's bytes, which must be empty or a valid envelope.
Bytes from_wire(Bytes wire);

/// A truncated record is a protocol violation.
std::vector<Record> read_records(Bytes records);

/// What gst_meta_serialize() makes of a meta.
struct SerializedMeta {
  std::string_view name;  ///< The name of the meta's type.
  Cursor body;
};
SerializedMeta read_serialized(Cursor record);

struct Rectangle {
  uint32_t x, y, width, height;
  bool operator==(const Rectangle&) const = default;
};
static_assert(sizeof(Rectangle) == 16);

/// The whole pixels that the region touches, clipped at the frame's left and top edges.
Rectangle covering(const Region& region);

/// A region, with the ids that a GStreamer region of interest has.
struct RegionRecord {
  Region region;
  int32_t id = 0;
  int32_t parent_id = 0;
};

void add_region(std::vector<std::byte>& records, const RegionRecord& record);

/// Impossible numbers are a violation. The label is as the peer sent it.
RegionRecord read_region(Cursor body);

/// What is wrong with the region's numbers, worded to follow "Region N". Null if they are valid.
const char* fault_in_numbers(const Region& region);

}  // namespace cudaring::envelope
