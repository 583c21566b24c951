#include "batch/colorimetry.hpp"

#include <cstdio>
#include <string>

#include "base/caps_text.hpp"

namespace cudaring::batch {
namespace {

using Matrix = Colorimetry::Matrix;

/// GStreamer takes a picture with more lines than PAL has for BT.709.
constexpr uint32_t most_standard_definition_lines = 576;

constexpr std::pair<std::string_view, Colorimetry> named_colorimetries[] = {
    {"bt601", {true, Matrix::bt601}},         {"bt709", {true, Matrix::bt709}},
    {"smpte240m", {true, Matrix::smpte240m}}, {"sRGB", {false, Matrix::rgb}},
    {"bt2020", {true, Matrix::bt2020}},       {"bt2020-10", {true, Matrix::bt2020}},
    {"bt2100-pq", {true, Matrix::bt2020}},    {"bt2100-hlg", {true, Matrix::bt2020}},
};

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
  unsigned range = 0;
  unsigned matrix = 0;
  unsigned primaries = 0;
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): two digits cannot overflow
  if (std::sscanf(std::string(text).c_str(), "%2u:%2u:%*2u:%2u", &range, &matrix, &primaries) !=
          3 ||
      matrix > static_cast<unsigned>(Matrix::bt2020)) {
    return std::nullopt;
  }
  constexpr unsigned range_16_to_235 = 2;  // GStreamer takes an unknown range for the full one.
  return Colorimetry{range == range_16_to_235, static_cast<Matrix>(matrix)};
}

bool is_yuv(const formats::Format& format) {
  return format.colours.order.find('U') != std::string_view::npos;
}

Colorimetry colorimetry_of(const formats::Format& format, uint32_t height, std::string_view caps) {
  const std::optional<Colorimetry> named = parse_colorimetry(caps_field(caps, "colorimetry"));
  if (!is_yuv(format)) return named.value_or(Colorimetry{});
  if (named && named->suits_yuv()) return *named;
  return {true, height > most_standard_definition_lines ? Matrix::bt709 : Matrix::bt601};
}

ColourMatrix to_rgb(const formats::Format& format, const Colorimetry& colorimetry) {
  // The stored values of an 8-bit level, and of the largest sample.
  const formats::Colours& colours = format.colours;
  const double level = 1U << (colours.shift + colours.depth - 8);
  const double largest = ((1U << colours.depth) - 1) << colours.shift;
  const double luma = 1 / (colorimetry.limited_range ? 219 * level : largest);
  const double black = colorimetry.limited_range ? -16 * level * luma : 0;
  if (!is_yuv(format)) return {{{luma, 0, 0, black}, {0, luma, 0, black}, {0, 0, luma, black}}};

  const double chroma = 1 / (colorimetry.limited_range ? 224 * level : largest);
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
