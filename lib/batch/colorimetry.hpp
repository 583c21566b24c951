#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "base/formats.hpp"
#include "kernels/preprocess/job.hpp"

namespace cudaring::batch {

/// GStreamer's colorimetry. As in its converters and ffmpeg's by default, the transfer function and
/// the primaries of SDR video are left as they are.
struct Colorimetry {
  /// GstVideoColorRange.
  enum class Range : uint8_t { unknown, full, limited };
  /// GstVideoColorMatrix.
  enum class Matrix : uint8_t { unknown, rgb, fcc, bt709, bt601, smpte240m, bt2020 };

  Range range = Range::unknown;
  Matrix matrix = Matrix::unknown;
  preprocess::Transfer transfer = preprocess::Transfer::sdr;
  preprocess::Primaries primaries = preprocess::Primaries::bt2020;  ///< Used only for HDR.

  [[nodiscard]] bool suits_yuv() const { return matrix > Matrix::rgb; }
};

/// Reads a name such as "bt709", or the numbers "range:matrix:transfer:primaries".
std::optional<Colorimetry> parse_colorimetry(std::string_view text);

/// A frame's colorimetry, from its text in the caps. Each part that is unknown gets its default.
Colorimetry colorimetry_of(const formats::Format& format, uint32_t height, std::string_view text);

/// How to tone-map a frame with those caps.
preprocess::Hdr hdr_of(const Colorimetry& colorimetry, std::string_view caps);

bool is_yuv(const formats::Format& format);

/// For each of red, green and blue (0 to 1): the factors of a pixel's 3 samples, then an offset.
using ColourMatrix = std::array<std::array<double, 4>, 3>;
ColourMatrix to_rgb(const formats::Format& format, const Colorimetry& colorimetry);

}  // namespace cudaring::batch
