#include "batch/rows.hpp"

#include <algorithm>
#include <cmath>

#include "base/caps_text.hpp"
#include "base/enum_names.hpp"
#include "batch/colorimetry.hpp"

namespace cudaring::batch {
namespace {

using preprocess::Axis;
using preprocess::Component;
using preprocess::Fetch;
using preprocess::Row;

static_assert(int(preprocess::Type::bfloat16) == int(DataType::bfloat16) &&
              int(preprocess::Type::uint8) == int(DataType::uint8));
static_assert(int(preprocess::Filter::antialias) == int(Interpolation::antialias));

int channel_count(const TensorOptions& options) {
  return options.channels == Channels::gray ? 1 : 3;
}

void check_normalization(const TensorOptions& options) {
  const TensorOptions plain;
  if (options.dtype == DataType::uint8) {
    if ((options.scale == plain.scale || options.scale == 1) && options.mean == plain.mean &&
        options.std == plain.std)
      return;
    fail(ErrorCode::invalid_argument,
         "dtype uint8 takes no scale, mean or std. Leave them out, or use a float type");
  }
  if (!std::isfinite(options.scale))
    fail(ErrorCode::invalid_argument, "scale is {}, and has to be finite", options.scale);
  for (int c = 0; c < channel_count(options); ++c) {
    if (!std::isfinite(options.mean[c]))
      fail(ErrorCode::invalid_argument, "mean is {}, and has to be finite", options.mean[c]);
    const float farthest =
        (std::abs(255 * options.scale) + std::abs(options.mean[c])) / options.std[c];
    if (!std::isfinite(options.std[c]) || !std::isfinite(farthest)) {
      fail(ErrorCode::invalid_argument, "std is {}, which values cannot be divided by",
           options.std[c]);
    }
  }
}

/// Where the component with that letter lies. See formats::Colours.
Component find_component(const formats::Format& format, const Layout& layout, char letter) {
  const std::string_view order = format.colours.order;
  const size_t position = order.find(letter);
  const size_t group_start = order.rfind(' ', position) + 1;
  const size_t index = std::ranges::count(order.substr(0, position), ' ');
  const Samples& samples = index == 0 ? format.planes.first : format.planes.others;
  // A group of YUY2 has two pixels, and a Y for each.
  const auto in_group = static_cast<unsigned>(std::ranges::count(order, letter));
  return {.address = layout.planes[index].offset + ((position - group_start) * samples.bytes),
          .pitch = static_cast<unsigned>(layout.planes[index].stride),
          .step = static_cast<uint8_t>(samples.channels * samples.bytes / in_group),
          .x_shift = static_cast<uint8_t>(in_group > 1 ? 0 : samples.x_shift),
          .y_shift = samples.y_shift};
}

/// Python's round(), which Ultralytics uses: a half goes to the even neighbour.
int rounded(double value) {
  constexpr double largest = 1 << 30;  // An absurd pixel aspect ratio could overflow an int.
  return static_cast<int>(std::nearbyint(std::min(value, largest)));
}

/// Fits the pixels that `row.x` and `row.y` select into the output, at their display aspect ratio.
void place(Row& row, double pixel_aspect, const TensorOptions& options) {
  const double shown_width = row.x.count * pixel_aspect;
  const double across = options.width / shown_width;
  const double down = static_cast<double>(options.height) / row.y.count;
  const double ratio = options.fit == Fit::crop ? std::max(across, down) : std::min(across, down);
  const auto fit = [&](Axis& axis, double shown, int size) {
    axis.resized = options.fit == Fit::stretch ? size : std::max(rounded(shown * ratio), 1);
    // If the border or the crop is odd, the extra pixel is at the right or the bottom.
    axis.offset = (size - axis.resized) / 2;
    axis.scale = static_cast<float>(static_cast<double>(axis.count) / axis.resized);
  };
  fit(row.x, shown_width, static_cast<int>(options.width));
  fit(row.y, row.y.count, static_cast<int>(options.height));
}

}  // namespace

void check(const TensorOptions& options) {
  if (options.width == 0 || options.height == 0) {
    fail(ErrorCode::invalid_argument, "The size is {}x{}, which has no pixels", options.width,
         options.height);
  }
  check_limit("the tensor's width", options.width, limits::dimension, "pixels");
  check_limit("the tensor's height", options.height, limits::dimension, "pixels");
  if (options.fit > Fit::crop || options.dtype > DataType::uint8 ||
      options.layout > TensorLayout::nhwc || options.channels > Channels::gray ||
      options.interpolation > Interpolation::antialias) {
    fail(ErrorCode::invalid_argument, "Unknown fit, dtype, layout, channels or interpolation");
  }
  if (std::isnan(options.fill) || options.fill < 0 || options.fill > 255) {
    fail(ErrorCode::invalid_argument, "fill is {}, and has to be from 0 to 255", options.fill);
  }
  check_normalization(options);
  if (!options.colorimetry.empty() &&
      !parse_colorimetry(options.colorimetry).value_or(Colorimetry{}).suits_yuv()) {
    fail(ErrorCode::invalid_argument,
         "colorimetry is \"{}\". Use bt601, bt709, bt2020, or GStreamer's numbers, such as 1:4:0:0 "
         "for BT.601 at full range",
         options.colorimetry);
  }
}

void check(const OutTensor& out, const TensorOptions& options, size_t rows) {
  check_limit("the length of `out`", out.rows, limits::batch_rows, "rows");
  if (out.rows < rows)
    fail(ErrorCode::invalid_argument, "`out` has {} rows, and the batch needs {}", out.rows, rows);
  if (out.rows > 0 &&
      (!out.data || reinterpret_cast<uintptr_t>(out.data) % bytes_of(options.dtype) != 0)) {
    fail(ErrorCode::invalid_argument, "`out` is null, or is not aligned for {}",
         name_of(options.dtype));
  }
}

size_t bytes_of(DataType dtype) {
  return dtype == DataType::float32 ? 4 : dtype == DataType::uint8 ? 1 : 2;
}

size_t row_bytes_of(const TensorOptions& options) {
  return bytes_of(options.dtype) * channel_count(options) * options.width * options.height;
}

std::array<size_t, 4> shape_of(const TensorOptions& options, size_t rows) {
  const size_t channels = channel_count(options);
  if (options.layout == TensorLayout::nhwc) return {rows, options.height, options.width, channels};
  return {rows, channels, options.height, options.width};
}

std::string why_unreadable(const Layout& layout) {
  if (layout.format == tensor_format) return "is a tensor already, and not a picture";
  const formats::Format* const format = formats::find(layout.format);
  if (!format || format->colours.order.empty()) {
    return fmt::format(
        "is in {}, which cannot be converted to RGB. Have its producer convert it, as to NV12",
        layout.format);
  }
  const size_t bytes = format->planes.first.bytes;
  if (std::ranges::any_of(layout.planes, [&](const Plane& plane) {
        return (plane.offset | plane.stride) % bytes != 0;
      })) {
    return fmt::format("has {} samples at odd addresses. Have its producer align its planes",
                       layout.format);
  }
  return {};
}

// The library has checked that a known format's planes hold the picture, within the slot.
Row row_for(const Frame& frame, const TensorOptions& options) {
  const Layout& layout = frame.layout();
  const formats::Format& format = *formats::find(layout.format);
  const bool yuv = is_yuv(format);
  const std::string_view letters = yuv ? "YUV" : format.colours.order == "Y" ? "YYY" : "RGB";

  Row row{.x = {.count = static_cast<int>(layout.width)},
          .y = {.count = static_cast<int>(layout.height)},
          .fetch = format.planes.first.bytes == 2 ? Fetch::words : Fetch::bytes};
  for (int c = 0; c < 3; ++c) row.components[c] = find_component(format, layout, letters[c]);

  const std::string_view caps = frame.info().caps;
  const Colorimetry colorimetry =
      colorimetry_of(format, layout.height,
                     yuv && !options.colorimetry.empty() ? std::string_view(options.colorimetry)
                                                         : caps_field(caps, "colorimetry"));
  row.hdr = hdr_of(colorimetry, caps);
  ColourMatrix matrix = to_rgb(format, colorimetry);
  if (options.channels == Channels::bgr) std::swap(matrix[0], matrix[2]);

  if (row.fetch == Fetch::bytes && format.planes.count == 2 &&
      (layout.planes[1].offset | layout.planes[1].stride) % 2 == 0) {
    if (options.channels != Channels::bgr) {  // Red depends on V alone, and blue on U.
      std::swap(row.components[1], row.components[2]);
      for (auto& factors : matrix) std::swap(factors[1], factors[2]);
    }
    row.fetch =
        row.components[1].address < row.components[2].address ? Fetch::pairs : Fetch::swapped_pairs;
  }
  for (int c = 0; c < 3; ++c) std::ranges::copy(matrix[c], row.matrix[c]);
  place(row, pixel_aspect_of(caps).value(), options);
  return row;
}

bool narrow(Row& row, const Region& region, double pixel_aspect, const TensorOptions& options) {
  const auto clip = [](Axis& axis, double start, double length) {
    const double first = std::max(std::floor(start), 0.0);
    const double end = std::min<double>(std::ceil(start + length), axis.count);
    const bool has_pixels = length > 0 && first < end;  // False for NaN too.
    if (has_pixels)
      axis = {.first = static_cast<int>(first), .count = static_cast<int>(end - first)};
    return has_pixels;
  };
  if (!clip(row.x, region.x, region.width) || !clip(row.y, region.y, region.height)) return false;
  place(row, pixel_aspect, options);
  return true;
}

preprocess::Output output_for(const TensorOptions& options) {
  preprocess::Output output{.width = static_cast<int>(options.width),
                            .height = static_cast<int>(options.height),
                            .channels = channel_count(options),
                            .border = options.fill / 255,
                            .type = static_cast<preprocess::Type>(options.dtype),
                            .filter = static_cast<preprocess::Filter>(options.interpolation),
                            .interleaved = options.layout == TensorLayout::nhwc,
                            .is_bgr = options.channels == Channels::bgr};
  const float scale = options.dtype == DataType::uint8 ? 1 : options.scale;
  for (int c = 0; c < output.channels; ++c) {
    output.gain[c] = 255 * scale / options.std[c];
    output.bias[c] = -options.mean[c] / options.std[c];
  }
  return output;
}

}  // namespace cudaring::batch
