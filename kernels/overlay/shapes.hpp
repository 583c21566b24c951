// What an overlay is made of, and how it is painted. The kernel and its CPU twin share this code,
// which has only integer arithmetic, so their results are equal.
#pragma once

#ifdef __CUDACC_RTC__  // NVRTC has no standard headers.
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;
#else
#include <cstdint>
#endif

namespace cudaring::overlay {

/// A rectangle in the frame's pixels, which may reach past the right and bottom edges. Where a
/// format has subsampled chroma, its position, size and thickness are even.
struct alignas(8) Shape {
  uint16_t x, y, width, height;
  uint16_t thickness;  ///< Of an outline, inwards: less than half the size. 0 if it is filled.
  uint8_t colour;      ///< An index into Canvas::colours.
  uint8_t text_count;  ///< Only a filled shape has texts. They go from left to right.
  uint32_t first_text;
};

/// A part of a caption. It is as high as its shape, and all their coordinates are even.
struct alignas(8) Text {
  uint16_t offset;  ///< From the shape's left edge.
  uint16_t width;
  uint32_t mask;  ///< Where its coverage starts among the masks: a byte for each pixel.
};

struct CanvasPlane {
  const uint8_t* source;
  uint8_t* target;
  int source_stride, target_stride;
  int row_bytes, rows;
  int channels, x_shift, y_shift;  ///< As in cudaring::Samples.
  int components;                  ///< For each channel, 2 bits that say which component it is.
};

inline constexpr int colour_count = 17;
inline constexpr int text_colour = colour_count - 1;

/// A frame to copy, and to paint on in its copy.
struct Canvas {
  CanvasPlane planes[4];
  int plane_count;
  int sample_bytes;
  int unused_bits;  ///< At the low end of each sample.
  /// Four components of 16 bits each, lowest first: Y, U, V or R, G, B, and then alpha.
  uint64_t colours[colour_count];
};

/// One launch's shapes. They fit among its arguments, which CUDA limits to 4 KiB.
struct ShapeList {
  static constexpr int most_shapes = 96;
  static constexpr int most_texts = 256;  // More than one shape can have.
  Shape shapes[most_shapes];
  Text texts[most_texts];
  int count;
};
static_assert(sizeof(Canvas) + sizeof(ShapeList) + sizeof(uint8_t*) <= 4096);

// A block of threads copies and paints one tile of a plane.
inline constexpr int tile_bytes = 64;
inline constexpr int tile_rows = 64;
inline constexpr int tile_threads = 256;

/// Samples across and rows down, in one plane. The right and bottom ends are excluded.
struct Area {
  int left, top, right, bottom;

  [[nodiscard]] bool is_empty() const { return left >= right || top >= bottom; }

  [[nodiscard]] bool contains(const Area& other) const {
    return left <= other.left && top <= other.top && right >= other.right && bottom >= other.bottom;
  }

  [[nodiscard]] Area within(const Area& other) const {
    return {left > other.left ? left : other.left, top > other.top ? top : other.top,
            right < other.right ? right : other.right,
            bottom < other.bottom ? bottom : other.bottom};
  }
};

/// The shape's rectangle, less `inset` pixels on each side.
inline Area area_of(const Shape& shape, const CanvasPlane& plane, int inset = 0) {
  return {((shape.x + inset) >> plane.x_shift) * plane.channels, (shape.y + inset) >> plane.y_shift,
          ((shape.x + shape.width - inset) >> plane.x_shift) * plane.channels,
          (shape.y + shape.height - inset) >> plane.y_shift};
}

/// The colour's value for one channel of the plane.
inline uint32_t ink_of(uint64_t colour, const CanvasPlane& plane, int channel) {
  const int component = (plane.components >> (2 * channel)) & 3;
  return static_cast<uint32_t>(colour >> (16 * component)) & 0xffff;
}

/// Paints a shape on one plane, and writes each sample once. `walk(area, paint)` goes over the
/// samples of the area that are the caller's, and sets each to `paint(x, y, channel)`.
template <class Walk>
void paint_shape(const Shape& shape, const Text* texts, const Canvas& canvas,
                 const CanvasPlane& plane, const uint8_t* masks, Walk walk) {
  const uint64_t colour = canvas.colours[shape.colour];
  const int unused_bits = canvas.unused_bits;
  const auto fill = [=](int, int, int channel) {
    return ink_of(colour, plane, channel) << unused_bits;
  };

  Area rest = area_of(shape, plane);
  if (shape.thickness > 0) {
    const Area inner = area_of(shape, plane, shape.thickness);
    walk(Area{rest.left, rest.top, rest.right, inner.top}, fill);
    walk(Area{rest.left, inner.top, inner.left, inner.bottom}, fill);
    walk(Area{inner.right, inner.top, rest.right, inner.bottom}, fill);
    rest.top = inner.bottom;
  }
  const uint64_t letters = canvas.colours[text_colour];
  for (int i = 0; i < shape.text_count; ++i) {
    const Text text = texts[shape.first_text + i];
    const int left = shape.x + text.offset;
    const int top = shape.y;
    const Area area{(left >> plane.x_shift) * plane.channels, rest.top,
                    ((left + text.width) >> plane.x_shift) * plane.channels, rest.bottom};
    walk(Area{rest.left, rest.top, area.left, rest.bottom}, fill);
    rest.left = area.right;

    // A subsampled plane gets the mean of its pixels. Any other reads one pixel four times.
    const int right = plane.x_shift;
    const int below = plane.y_shift * text.width;
    walk(area, [=](int x, int y, int channel) {
      const uint8_t* const at = masks + text.mask + ((y - top) * text.width) + (x - left);
      const uint32_t share = at[0] + at[right] + at[below] + at[below + right];
      constexpr uint32_t whole = 4 * 255;
      const uint32_t mixed = (ink_of(colour, plane, channel) * (whole - share)) +
                             (ink_of(letters, plane, channel) * share);
      return ((mixed + (whole / 2)) / whole) << unused_bits;
    });
  }
  walk(rest, fill);
}

}  // namespace cudaring::overlay
