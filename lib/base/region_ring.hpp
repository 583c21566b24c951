// The format of a ring of regions, such as `door.people`. It is an ordinary ring of packets, with a
// keyframe for each frame that a model has seen. The packet has no data and no timestamps. Its
// regions are in its metadata, and the frame's size is in its caps. It has the frame's origin, and
// the frame's capture time as both `capture_time_ns` and `present_time_ns`.
#pragma once

#include <algorithm>
#include <cctype>
#include <optional>
#include <string>
#include <vector>

#include "base/caps_text.hpp"
#include "base/fail.hpp"
#include "cudaring/packets.hpp"

namespace cudaring {

/// Also the `format` in such a ring's statistics.
inline constexpr std::string_view regions_media_type = "application/x-cudaring-regions";

inline std::string regions_caps(uint32_t width, uint32_t height) {
  return fmt::format("{}, width=(int){}, height=(int){}", regions_media_type, width, height);
}

/// Throws unless `CAMERA.name` can be the address of a ring of regions.
inline void check_regions_name(std::string_view name) {
  const auto is_allowed = [](unsigned char sign) {
    return sign >= 0x80 || std::isalnum(sign) != 0 || sign == '-' || sign == '_';
  };
  if (name.empty() || !std::ranges::all_of(name, is_allowed) || printable(name) != name) {
    fail(ErrorCode::invalid_argument,
         "The name of regions is made of letters, digits, - and _, unlike \"{}\"", name);
  }
  if (name == "video" || name == "audio")
    fail(ErrorCode::invalid_argument, "CAMERA.{} is a camera's own ring. Choose another name",
         name);
  check_limit("the length of the name", name.size(), limits::name_bytes, "bytes");
}

/// What a model found in one frame. Results may arrive in any order.
struct RegionResult {
  int64_t capture_time_ns = 0;  ///< The frame's, and that of its packet in `door.video`.
  Origin origin;
  uint32_t width = 0;  ///< Of the frame, whose pixels the regions are in. Never 0 in a packet.
  uint32_t height = 0;
  std::vector<Region> regions;
};

/// Gives nothing if the packet is not from a ring of regions.
/// @throws Error ErrorCode::protocol if its regions are corrupt.
inline std::optional<RegionResult> result_in(const Packet& packet) {
  const FrameInfo& info = packet.info();
  const uint32_t width = packet.width();
  const uint32_t height = packet.height();
  if (media_type_of(info.caps) != regions_media_type || width == 0 || height == 0)
    return std::nullopt;
  return RegionResult{info.capture_time_ns, info.origin, width, height, packet.regions()};
}

}  // namespace cudaring
