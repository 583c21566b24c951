#include "gst/overlay/canvas.hpp"

#include <algorithm>

#include "batch/colorimetry.hpp"
#include "gst/memory/video_layout.hpp"
#include "gst/metadata/caps.hpp"

namespace cudaring::gst {
namespace {

using Triple = std::array<double, 3>;

/// Each sample needs a word of its own, and a group of samples has to have one of each component.
bool is_drawable(const formats::Format& format) {
  return !format.colours.order.empty() && format.planes.first.x_shift == 0;
}

/// The index in a Canvas's colour, for a letter of formats::Colours::order.
int component_of(char letter) {
  const size_t index = std::string_view("YUVRGB").find(letter);
  return index == std::string_view::npos ? 3 : static_cast<int>(index % 3);
}

/// Solves `to_rgb` for the samples that give `rgb`, by Cramer's rule.
Triple samples_giving(const Triple& rgb, const batch::ColourMatrix& to_rgb) {
  const auto determinant_with = [&](size_t replaced) {
    const auto at = [&](size_t row, size_t column) {
      return column % 3 == replaced ? rgb[row] - to_rgb[row][3] : to_rgb[row][column % 3];
    };
    double sum = 0;
    for (size_t i = 0; i < 3; ++i)
      sum += at(0, i) * ((at(1, i + 1) * at(2, i + 2)) - (at(1, i + 2) * at(2, i + 1)));
    return sum;
  };
  const double whole = determinant_with(3);
  return {determinant_with(0) / whole, determinant_with(1) / whole, determinant_with(2) / whole};
}

/// The signal level for graphics, from ITU-R BT.2408. HDR's full level would dazzle.
double white_level_of(preprocess::Transfer transfer) {
  switch (transfer) {
    case preprocess::Transfer::pq: return 0.58;
    case preprocess::Transfer::hlg: return 0.75;
    default: return 1;
  }
}

/// From 0xRRGGBB to one of Canvas::colours.
uint64_t colour_in(uint32_t colour, const formats::Format& format,
                   const batch::Colorimetry& colorimetry) {
  const double level = white_level_of(colorimetry.transfer) / 255;
  Triple rgb{level * (colour >> 16), level * ((colour >> 8) & 0xff), level * (colour & 0xff)};
  if (format.colours.order == "Y") rgb.fill((0.299 * rgb[0]) + (0.587 * rgb[1]) + (0.114 * rgb[2]));
  const Triple samples = samples_giving(rgb, batch::to_rgb(format, colorimetry));

  const long largest = (1L << format.colours.depth) - 1;
  uint64_t packed = largest;  // Opaque.
  for (const double sample : {samples[2], samples[1], samples[0]}) {
    const long value = std::lround(sample / (1U << format.colours.shift));
    packed = (packed << 16) | std::clamp(value, 0L, largest);
  }
  return packed;
}

}  // namespace

Ref<GstCaps> drawable_caps() {
  std::string names;
  for (const formats::Format& format : formats::all) {
    if (is_drawable(format)) (names += names.empty() ? "" : ", ") += format.name;
  }
  const Ref plain(gst_caps_from_string(("video/x-raw, format={" + names + "}").c_str()));
  const Ref both(
      gst_caps_merge(in_memory(plain.get(), Memory::cuda).release(), Ref(plain).release()));
  return Ref(filtered(all_caps(Memory::cuda), both.get()));
}

overlay::Canvas canvas_for(const GstVideoInfo& info) {
  const Layout layout = layout_of(info, Memory::host);
  const formats::Format& format = *formats::find(layout.format);
  overlay::Canvas canvas{.plane_count = static_cast<int>(format.planes.count),
                         .sample_bytes = format.planes.first.bytes,
                         .unused_bits = static_cast<int>(format.colours.shift)};

  std::string_view letters = format.colours.order;
  for (size_t i = 0; i < format.planes.count; ++i) {
    const Samples samples = i == 0 ? format.planes.first : format.planes.others;
    overlay::CanvasPlane& plane = canvas.planes[i];
    plane = {.row_bytes = static_cast<int>(layout.planes[i].row_bytes),
             .rows = static_cast<int>(layout.planes[i].rows),
             .channels = samples.channels,
             .x_shift = samples.x_shift,
             .y_shift = samples.y_shift};
    for (int channel = 0; channel < plane.channels; ++channel)
      plane.components |= component_of(letters[channel]) << (2 * channel);
    letters.remove_prefix(std::min<size_t>(plane.channels + 1, letters.size()));
  }

  const batch::Colorimetry colorimetry = batch::colorimetry_of(
      format, layout.height, take_string(gst_video_colorimetry_to_string(&info.colorimetry)));
  for (size_t i = 0; i < region_palette.size(); ++i)
    canvas.colours[i] = colour_in(region_palette[i], format, colorimetry);
  canvas.colours[overlay::text_colour] = colour_in(0x000000, format, colorimetry);
  return canvas;
}

}  // namespace cudaring::gst
