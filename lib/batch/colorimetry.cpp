#include "batch/colorimetry.hpp"

#include "base/caps_text.hpp"
#include "kernels/preprocess/tone_map.hpp"

namespace cudaring::batch {
namespace {

using Matrix = Colorimetry::Matrix;
using Range = Colorimetry::Range;
using preprocess::Primaries;
using preprocess::Transfer;

/// GStreamer assumes BT.709 for a picture with more lines than PAL.
constexpr uint32_t most_standard_definition_lines = 576;

constexpr std::pair<std::string_view, Colorimetry> named_colorimetries[] = {
    {"bt601", {Range::limited, Matrix::bt601}},
    {"bt709", {Range::limited, Matrix::bt709}},
    {"smpte240m", {Range::limited, Matrix::smpte240m}},
    {"sRGB", {Range::full, Matrix::rgb}},
    {"bt2020", {Range::limited, Matrix::bt2020}},
    {"bt2020-10", {Range::limited, Matrix::bt2020}},
    {"bt2100-pq", {Range::limited, Matrix::bt2020, Transfer::pq}},
    {"bt2100-hlg", {Range::limited, Matrix::bt2020, Transfer::hlg}},
};

/// From a GstVideoTransferFunction.
Transfer transfer_numbered(uint32_t number) {
  constexpr uint32_t smpte2084 = 14;
  constexpr uint32_t arib_std_b67 = 15;
  return number == smpte2084      ? Transfer::pq
         : number == arib_std_b67 ? Transfer::hlg
                                  : Transfer::sdr;
}

/// From a GstVideoColorPrimaries. HDR video has BT.2020's unless it names one of these two.
Primaries primaries_numbered(uint32_t number) {
  constexpr uint32_t bt709 = 1;
  constexpr uint32_t smpte_eg_432 = 11;
  return number == bt709          ? Primaries::bt709
         : number == smpte_eg_432 ? Primaries::display_p3
                                  : Primaries::bt2020;
}

/// The content's own peak (MaxCLL), or else its mastering display's, or else all that PQ can hold.
uint32_t pq_peak_nits(std::string_view caps) {
  // A lower figure is 0 for "unknown", or is in the wrong unit.
  constexpr uint32_t least_nits = 100;
  constexpr auto most_nits = static_cast<uint32_t>(preprocess::pq_max_nits);
  const uint32_t content = number_at(caps_field(caps, "content-light-level"), 0).value_or(0);
  // The peak luminance follows the x and y of three primaries and white, in units of 0.0001 nits.
  const uint32_t display =
      number_at(caps_field(caps, "mastering-display-info"), 8).value_or(0) / 10000;
  for (const uint32_t nits : {content, display}) {
    if (nits >= least_nits && nits <= most_nits) return nits;
  }
  return most_nits;
}

/// The shares of red and of blue in luma.
std::pair<double, double> luma_shares(Matrix matrix) {
  switch (matrix) {
    case Matrix::fcc: return {0.30, 0.11};
    case Matrix::bt709: return {0.2126, 0.0722};
    case Matrix::smpte240m: return {0.212, 0.087};
    case Matrix::bt2020: return {0.2627, 0.0593};
    default: return {0.299, 0.114};
  }
}

}  // namespace

std::optional<Colorimetry> parse_colorimetry(std::string_view text) {
  for (const auto& [name, colorimetry] : named_colorimetries) {
    if (name == text) return colorimetry;
  }
  const auto range = number_at(text, 0);
  const auto matrix = number_at(text, 1);
  const auto transfer = number_at(text, 2);
  const auto primaries = number_at(text, 3);
  if (!range || !matrix || !transfer || !primaries ||
      *range > static_cast<uint32_t>(Range::limited) ||
      *matrix > static_cast<uint32_t>(Matrix::bt2020)) {
    return std::nullopt;
  }
  return Colorimetry{static_cast<Range>(*range), static_cast<Matrix>(*matrix),
                     transfer_numbered(*transfer), primaries_numbered(*primaries)};
}

bool is_yuv(const formats::Format& format) {
  return format.colours.order.find('U') != std::string_view::npos;
}

Colorimetry colorimetry_of(const formats::Format& format, uint32_t height, std::string_view text) {
  Colorimetry found = parse_colorimetry(text).value_or(Colorimetry{});
  if (!is_yuv(format)) return found;

  // An RGB matrix is left over from before a conversion to YUV, and so is the range beside it.
  if (found.range == Range::unknown || found.matrix == Matrix::rgb) found.range = Range::limited;
  if (found.suits_yuv()) return found;
  if (found.transfer != Transfer::sdr) {
    found.matrix = Matrix::bt2020;
  } else if (found.range == Range::limited && height > most_standard_definition_lines) {
    found.matrix = Matrix::bt709;
  } else {
    found.matrix = Matrix::bt601;  // JPEG's matrix at full range, and ffmpeg's default at any size.
  }
  return found;
}

preprocess::Hdr hdr_of(const Colorimetry& colorimetry, std::string_view caps) {
  const auto peak_nits = colorimetry.transfer == Transfer::pq
                             ? static_cast<uint16_t>(pq_peak_nits(caps))
                             : static_cast<uint16_t>(preprocess::hlg_peak_nits);
  return {colorimetry.transfer, colorimetry.primaries, peak_nits};
}

ColourMatrix to_rgb(const formats::Format& format, const Colorimetry& colorimetry) {
  // The stored values of an 8-bit level, and of the largest sample.
  const formats::Colours& colours = format.colours;
  const double level = 1U << (colours.shift + colours.depth - 8);
  const double largest = ((1U << colours.depth) - 1) << colours.shift;
  const bool is_limited = colorimetry.range == Range::limited;
  const double luma = 1 / (is_limited ? 219 * level : largest);
  const double black = is_limited ? -16 * level * luma : 0;
  if (!is_yuv(format)) return {{{luma, 0, 0, black}, {0, luma, 0, black}, {0, 0, luma, black}}};

  const double chroma = 1 / (is_limited ? 224 * level : largest);
  const auto [red, blue] = luma_shares(colorimetry.matrix);
  const double green = 1 - red - blue;
  const double v_in_red = 2 * (1 - red) * chroma;
  const double u_in_blue = 2 * (1 - blue) * chroma;
  const auto colour = [&](double u, double v) {
    return std::array{luma, u, v, black - (128 * level * (u + v))};
  };
  return {colour(0, v_in_red), colour(-u_in_blue * blue / green, -v_in_red * red / green),
          colour(u_in_blue, 0)};
}

}  // namespace cudaring::batch
