#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "base/formats.hpp"

namespace cudaring::batch {

/// The part of GStreamer's colorimetry that says how samples become R'G'B'. As in its converters by
/// default, the transfer function and the primaries are left as they are.
struct Colorimetry {
  /// GstVideoColorMatrix.
  enum class Matrix : uint8_t { unknown, rgb, fcc, bt709, bt601, smpte240m, bt2020 };

  bool limited_range = false;
  Matrix matrix = Matrix::unknown;

  [[nodiscard]] bool suits_yuv() const { return matrix > Matrix::rgb; }
};

/// Reads a name such as "bt709", or the numbers "range:matrix:transfer:primaries".
std::optional<Colorimetry> parse_colorimetry(std::string_view text);

/// What GStreamer would take from the caps, or its default if theirs does not suit the format.
Colorimetry colorimetry_of(const formats::Format& format, uint32_t height, std::string_view caps);

bool is_yuv(const formats::Format& format);

/// For each of red, green and blue from 0 to 1, the factors of a pixel's three samples and of a 1.
using ColourMatrix = std::array<std::array<double, 4>, 3>;
ColourMatrix to_rgb(const formats::Format& format, const Colorimetry& colorimetry);

}  // namespace cudaring::batch
