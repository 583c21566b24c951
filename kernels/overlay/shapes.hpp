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

/// In the frame's pixels. It may reach past the right and bottom edges. Where a format has
/// subsampled chroma, its position, size and thickness are even. A text's always are.
struct alignas(8) Shape {
  enum class Kind : uint8_t { filled, outline, text };

  uint16_t x, y, width, height;
  Kind kind;
  uint8_t colour;      ///< An index into Canvas::colours.
  uint16_t thickness;  ///< Of an outline, inwards. Less than half its width and height.
  uint32_t mask;       ///< Where a text's coverage starts among the masks: a byte for each pixel.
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
  static constexpr int capacity = 230;
  Shape shapes[capacity];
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

/// Paints a shape on one plane. `walk(area, colour, visit)` goes over the samples of the area that
/// are the caller's to paint, and calls `visit(sample, its pixel's x and y, its ink)` for each.
template <class Walk>
void paint_shape(const Shape& shape, const Canvas& canvas, const CanvasPlane& plane,
                 const uint8_t* masks, Walk walk) {
  const uint64_t colour = canvas.colours[shape.colour];
  const int unused_bits = canvas.unused_bits;
  const Area outer = area_of(shape, plane);
  const auto fill = [=](auto& sample, int, int, uint32_t ink) { sample = ink << unused_bits; };

  if (shape.kind == Shape::Kind::filled) {
    walk(outer, colour, fill);
  } else if (shape.kind == Shape::Kind::outline) {
    const Area inner = area_of(shape, plane, shape.thickness);
    walk(Area{outer.left, outer.top, outer.right, inner.top}, colour, fill);
    walk(Area{outer.left, inner.top, inner.left, inner.bottom}, colour, fill);
    walk(Area{inner.right, inner.top, outer.right, inner.bottom}, colour, fill);
    walk(Area{outer.left, inner.bottom, outer.right, outer.bottom}, colour, fill);
  } else {
    // A subsampled plane gets the mean of its pixels. Any other reads one pixel four times.
    const int right = plane.x_shift;
    const int below = plane.y_shift * shape.width;
    walk(outer, colour, [=](auto& sample, int x, int y, uint32_t ink) {
      const uint8_t* const at = masks + shape.mask + ((y - shape.y) * shape.width) + (x - shape.x);
      const uint32_t share = at[0] + at[right] + at[below] + at[below + right];
      constexpr uint32_t whole = 4 * 255;
      const uint32_t mixed = ((sample >> unused_bits) * (whole - share)) + (ink * share);
      sample = ((mixed + (whole / 2)) / whole) << unused_bits;
    });
  }
}

}  // namespace cudaring::overlay
