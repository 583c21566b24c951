// What a frame carries besides its pixels: regions, the application's bytes and reference times.
//
// They share FrameInfo::metadata, along with a GStreamer producer's metas. These calls read and
// write that, for frames and for packets.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cudaring/common.hpp"

namespace cudaring {

namespace limits {
inline constexpr size_t regions = 4096;
}  // namespace limits

/// A rectangle of a frame, in its pixels. It includes every pixel that it partly covers.
struct Region {
  std::string label;
  double x = 0;
  double y = 0;
  double width = 0;
  double height = 0;
  std::optional<double> confidence;
  std::optional<uint64_t> track_id;

  bool operator==(const Region&) const = default;
};

/// A GstReferenceTimestampMeta: the frame's time on another clock.
struct ReferenceTime {
  std::string reference;  ///< Caps that name the clock, such as "timestamp/x-ntp".
  uint64_t time_ns = 0;
};

/// Identifies the original frame, in the first ring of a chain of relays.
struct Origin {
  uint64_t stream_id = 0;
  uint64_t sequence = 0;

  bool operator==(const Origin&) const = default;
};

/// Says which frame a model's result belongs to. It can be kept, since it holds no slot.
struct FrameId {
  std::string address;  ///< Of the ring that the frame came from.
  Origin origin;
  int64_t capture_time_ns = no_time;
  uint32_t width = 0;
  uint32_t height = 0;
};

/// Makes the metadata of a frame that has these regions.
/// @param metadata What else the frame carries: nothing, the application's own bytes, or a received
///     frame's FrameInfo::metadata, whose regions and analytics are replaced.
/// @throws Error ErrorCode::limit for more than limits::regions.
/// @throws Error ErrorCode::invalid_argument for a number that is not finite, a negative size, or a
///     label that is not printable UTF-8. It names the region.
CUDARING_API std::vector<std::byte> with_regions(Bytes metadata, std::span<const Region> regions);

/// The regions that were published, as such or as GStreamer's regions of interest or detections.
/// @throws Error ErrorCode::protocol if they are corrupt.
CUDARING_API std::vector<Region> regions_in(Bytes metadata);

/// Makes the metadata of a frame that carries these application-defined bytes.
/// @param metadata What else the frame carries: nothing, or a received frame's FrameInfo::metadata,
///     whose application bytes are replaced.
CUDARING_API std::vector<std::byte> with_application_bytes(Bytes metadata, Bytes bytes);

/// The application's own bytes, without the regions and metas. Empty if it sent none.
CUDARING_API std::vector<std::byte> application_bytes_in(Bytes metadata);

/// @throws Error ErrorCode::protocol if the metadata is corrupt.
CUDARING_API std::vector<ReferenceTime> reference_times_in(Bytes metadata);

}  // namespace cudaring
