// A region's colour and caption, which are the same in cudaringoverlay and in the page.
#pragma once

#include <array>
#include <cmath>
#include <string>

#include "base/fail.hpp"
#include "cudaring/results.hpp"

namespace cudaring {

/// As 0xRRGGBB in sRGB. Neighbours differ most, and black text is legible on each of them.
inline constexpr std::array<uint32_t, 16> region_palette{
    0x3ddc5a, 0xff5c5c, 0x38b6ff, 0xffd21f, 0xe879f9, 0x2ee6d6, 0xff9029, 0xa78bfa,
    0xb8f224, 0xff7eb6, 0x8fa8ff, 0xe0b27a, 0x9df5c0, 0xffb3a1, 0xa5e4ff, 0xfff59a};

/// The index in `region_palette`. It depends only on the track id, or else on the label.
inline size_t colour_index_of(const Region& region) {
  if (region.track_id) return *region.track_id % region_palette.size();
  uint32_t hash = 2166136261;  // FNV-1a.
  for (const unsigned char byte : region.label) hash = (hash ^ byte) * 16777619;
  return hash % region_palette.size();
}

/// What follows the label in a caption, such as "#12 87%". It is ASCII.
inline std::string caption_details_of(const Region& region) {
  std::string text = region.track_id ? "#" + std::to_string(*region.track_id) : "";
  if (!region.confidence || !std::isfinite(*region.confidence)) return text;
  if (!text.empty()) text += ' ';
  const double confidence = *region.confidence;
  if (confidence < 0 || confidence > 1) return text + fmt::format("{:.3g}", confidence);
  return text + std::to_string(std::lround(confidence * 100)) + '%';
}

/// Such as "person #12 87%". It is plain text, and may be empty.
inline std::string caption_of(const Region& region) {
  const std::string details = caption_details_of(region);
  return region.label + (region.label.empty() || details.empty() ? "" : " ") + details;
}

}  // namespace cudaring
