#include "cudaring/layout.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/formats.hpp"
#include "cudaring/tensor.hpp"

namespace cudaring {
namespace {

/// cuMemAllocPitch rounds rows up to the texture alignment, which is this on every CUDA GPU.
constexpr size_t gpu_pitch_alignment = 512;

/// No format comes near 32 bytes a pixel. The bound keeps all offset arithmetic from overflowing.
constexpr size_t max_size = size_t{limits::dimension} * limits::dimension * 32;

void check_size(uint32_t width, uint32_t height) {
  if (width == 0 || height == 0) {
    fail(ErrorCode::invalid_argument, "A frame of {}x{} has no pixels", width, height);
  }
  check_limit("the frame's width", width, limits::dimension, "pixels");
  check_limit("the frame's height", height, limits::dimension, "pixels");
}

size_t subsampled(size_t pixels, uint8_t shift) {
  return round_up(pixels, size_t{1} << shift) >> shift;
}

size_t row_bytes_of(const Samples& samples, uint32_t width) {
  return subsampled(width, samples.x_shift) * samples.channels * samples.bytes;
}

/// Readers trust the format, the width and the height, so the planes have to be large enough.
void check_planes_hold_picture(const Layout& layout) {
  const auto holds = [&](const Plane& plane, const Samples& samples) {
    return plane.row_bytes >= row_bytes_of(samples, layout.width) &&
           plane.rows >= subsampled(layout.height, samples.y_shift);
  };
  const std::vector<Samples> known = samples_of(layout.format);
  if (!known.empty() && !std::ranges::equal(layout.planes, known, holds)) {
    fail(ErrorCode::invalid_argument, "The planes do not hold a frame of {}x{} in {}", layout.width,
         layout.height, layout.format);
  }
}

}  // namespace

std::vector<Samples> samples_of(std::string_view format) {
  const formats::Format* const known = formats::find(format);
  if (!known) return {};
  std::vector<Samples> planes(known->planes.count, known->planes.others);
  planes[0] = known->planes.first;
  return planes;
}

Layout make_layout(std::string_view format, uint32_t width, uint32_t height, Memory memory) {
  const std::vector<Samples> planes = samples_of(format);
  if (planes.empty()) {
    fail(ErrorCode::invalid_argument,
         "Unknown pixel format \"{}\". Use GStreamer's names, such as NV12, RGB or RGBP", format);
  }
  check_size(width, height);

  // GStreamer pads rows to 4 bytes, and for some formats the height to an even one.
  const bool even = formats::find(format)->planes.even_height;
  const size_t padded_height = round_up(height, even ? 2 : 1);
  Layout layout{.format = std::string(format), .width = width, .height = height};
  for (const Samples& samples : planes) {
    const size_t row_bytes = row_bytes_of(samples, width);
    const size_t stride = round_up(row_bytes, 4);
    layout.planes.push_back({layout.size, stride, row_bytes, subsampled(height, samples.y_shift)});
    layout.size += stride * (padded_height >> samples.y_shift);
  }
  return memory == Memory::cuda ? with_gpu_pitch(std::move(layout)) : layout;
}

Layout with_gpu_pitch(Layout layout) {
  size_t pitch = 0;
  for (const Plane& plane : layout.planes) {
    pitch = std::max(pitch, round_up(plane.row_bytes, gpu_pitch_alignment));
  }
  layout.size = 0;
  for (Plane& plane : layout.planes) {
    plane.offset = layout.size;
    plane.stride = pitch;
    layout.size += pitch * plane.rows;
  }
  return layout;
}

Layout in_memory(const Layout& layout, Memory memory) {
  if (layout.format == tensor_format && !layout.planes.empty()) {
    Layout compact = layout;  // Its slot may have had room to spare.
    compact.size =
        layout.planes.back().offset + (layout.planes.back().stride * layout.planes.back().rows);
    return compact;
  }
  if (formats::find(layout.format))
    return make_layout(layout.format, layout.width, layout.height, memory);
  return memory == Memory::cuda ? with_gpu_pitch(layout) : layout;
}

void validate(const Layout& layout) {
  check_size(layout.width, layout.height);
  check_limit("the format's name", layout.format.size(), limits::format_bytes, "bytes");
  check_limit("the frame's plane count", layout.planes.size(), limits::planes, "planes");
  check_limit("the frame's size", layout.size, max_size, "bytes");
  const auto in_name = [](char c) {
    return c == '_' || (c >= '0' && c <= '9') || (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z');
  };
  if (layout.format.empty() || !std::ranges::all_of(layout.format, in_name)) {
    fail(ErrorCode::invalid_argument, "\"{}\" is not the name of a pixel format", layout.format);
  }
  if (layout.planes.empty()) fail(ErrorCode::invalid_argument, "A frame needs a plane");
  for (const Plane& plane : layout.planes) {
    const bool fits = plane.rows > 0 && plane.rows <= limits::dimension && plane.row_bytes > 0 &&
                      plane.row_bytes <= plane.stride && plane.stride <= INT32_MAX &&
                      plane.offset <= layout.size &&
                      plane.stride * plane.rows <= layout.size - plane.offset;
    if (!fits) {
      fail(ErrorCode::invalid_argument,
           "A plane of {} rows of {} bytes, {} apart from offset {}, lies outside the {} bytes of "
           "its frame",
           plane.rows, plane.row_bytes, plane.stride, plane.offset, layout.size);
    }
  }
  check_planes_hold_picture(layout);
}

}  // namespace cudaring
