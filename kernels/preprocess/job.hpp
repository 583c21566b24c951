// What the preprocessing kernel is told, and the arithmetic that it shares with its CPU twin. NVRTC
// compiles this too, so it includes no header.
#pragma once

#ifdef __CUDACC__
#define ON_BOTH __host__ __device__ __forceinline__
#else
#define ON_BOTH inline
#endif

namespace cudaring::preprocess {

/// Where one of a frame's three components lies: Y, U and V, or R, G and B. Gray has Y three times.
struct Component {
  unsigned long long address;  ///< Of the first sample.
  unsigned pitch;              ///< Bytes from one row of samples to the next.
  unsigned char step;          ///< Bytes from one sample to the next.
  unsigned char x_shift;       ///< A sample covers 2^x_shift pixels across,
  unsigned char y_shift;       ///< and 2^y_shift pixels down.
};

/// How the samples are fetched.
enum class Fetch : unsigned {
  bytes,
  words,  ///< 16 bits each.
  /// NV12 and NV21, where one aligned load gets both chroma samples. The second component is the
  /// one that the first colour depends on, so that the matrix has a 0 at [0][2] and [2][1].
  pairs,
  swapped_pairs,  ///< The same, with the third component before the second in memory.
};

/// How one direction of the frame maps to the output. `count` pixels from `first` on are scaled to
/// `resized` pixels, which start at `offset` in the output. A crop has a negative offset.
struct Axis {
  int first;
  int count;
  int offset;
  int resized;
  float scale;  ///< count / resized
};

enum class Transfer : unsigned char { sdr, pq, hlg };
enum class Primaries : unsigned char { bt2020, display_p3, bt709 };

/// What tone_map.hpp has to know of a frame. An SDR frame is not tone-mapped.
struct Hdr {
  Transfer transfer;
  Primaries primaries;
  unsigned short peak_nits;  ///< The brightest that the content gets.
};

/// One row of the batch. The second and third components have the same step and shifts.
struct Row {
  Component components[3];
  /// From the three samples and a 1 to the output's three colours, before they are clamped.
  float matrix[3][4];
  Axis x;
  Axis y;
  Fetch fetch;
  Hdr hdr;
};

ON_BOTH bool is_hdr(const Row& row) {
  return row.hdr.transfer != Transfer::sdr;
}

// These two have the numbers of the public DataType and Interpolation.
enum class Type : unsigned char { float32, float16, bfloat16, uint8 };
enum class Filter : unsigned char { linear, nearest, antialias };

/// The compact tensor to write.
struct Output {
  unsigned long long address;
  int width;
  int height;
  int channels;  ///< 3, or 1 for the luma of the three colours.
  int rows;      ///< Those past `picture_rows` are all border.
  int picture_rows;
  float border;   ///< From 0 to 1.
  float gain[3];  ///< A colour is stored as colour * gain + bias.
  float bias[3];
  Type type;
  Filter filter;
  bool interleaved;  ///< NHWC, and not NCHW.
  bool is_bgr;       ///< Whether the rows' matrices give blue first.
};

/// As many rows as this travel in the launch's own 4 KiB of arguments. More need a copy first.
constexpr int inline_rows = 24;
struct InlineRows {
  Row rows[inline_rows];
};
static_assert(sizeof(Output) + sizeof(InlineRows) <= 4096, "the limit on a kernel's arguments");

/// A GPU thread makes a tile of this many pixels, in blocks of this many threads.
constexpr int tile_width = 4;
constexpr int tile_height = 2;
constexpr int block_width = 32;
constexpr int block_height = 4;

/// Whether that output pixel shows the picture, and not the border.
ON_BOTH bool covers(const Axis& axis, int pixel) {
  return static_cast<unsigned>(pixel - axis.offset) < static_cast<unsigned>(axis.resized);
}

/// Where the middle of an output pixel lies, counted from the left edge of pixel `axis.first`.
ON_BOTH float centre_of(const Axis& axis, int pixel) {
  return (static_cast<float>(pixel - axis.offset) + 0.5F) * axis.scale;
}

/// The frame's pixels that make one output pixel, with a triangle's weights, not normalized.
struct Window {
  int first;
  int count;
  float peak;   ///< Where the triangle's top is, counted from pixel `first`.
  float slope;  ///< How much a weight falls from one pixel to the next.

  [[nodiscard]] ON_BOTH float weight(int tap) const {
    const float fall = (static_cast<float>(tap) - peak) * slope;
    const float rest = 1 - (fall < 0 ? -fall : fall);
    return rest > 0 ? rest : 0;
  }
};

/// For a pixel that the picture covers. The window stays within the axis's own pixels.
ON_BOTH Window window_of(const Axis& axis, int pixel, Filter filter) {
  if (filter == Filter::nearest) {
    // In integers, since a rounding error would pick another pixel.
    const long long nearest =
        ((2LL * (pixel - axis.offset)) + 1) * axis.count / (2LL * axis.resized);
    return {axis.first + static_cast<int>(nearest), 1, 0, 0};
  }
  const float radius = filter == Filter::antialias && axis.scale > 1 ? axis.scale : 1;
  const float centre = centre_of(axis, pixel);
  const float low = centre - radius + 0.5F;
  const float high = centre + radius + 0.5F;
  const int first = low > 0 ? static_cast<int>(low) : 0;
  const int end = high < static_cast<float>(axis.count) ? static_cast<int>(high) : axis.count;
  return {axis.first + first, end - first, centre - 0.5F - static_cast<float>(first), 1 / radius};
}

/// With OpenCV's and torchvision's weights.
ON_BOTH float luma_of(float red, float green, float blue) {
  return (0.299F * red) + (0.587F * green) + (0.114F * blue);
}

/// Rounds a value from 0 to 255.
ON_BOTH unsigned char uint8_of(float value) {
  // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is never negative, and lround() is slow
  return static_cast<unsigned char>(static_cast<int>(value + 0.5F));
}

/// Rounds the bits of a finite float to the nearest bfloat16, with ties to even.
ON_BOTH unsigned short bfloat16_of(unsigned bits) {
  return static_cast<unsigned short>((bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16);
}

}  // namespace cudaring::preprocess
