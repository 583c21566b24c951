// Where a frame's pixels lie in its slot.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cudaring/common.hpp"

namespace cudaring {

struct Plane {
  size_t offset = 0;     ///< Bytes from the start of the slot to the first row.
  size_t stride = 0;     ///< Bytes from one row to the next.
  size_t row_bytes = 0;  ///< Bytes of a row that hold pixels.
  size_t rows = 0;

  bool operator==(const Plane&) const = default;
};

struct Layout {
  std::string format;  ///< GStreamer's name for it, such as "NV12".
  uint32_t width = 0;
  uint32_t height = 0;
  std::vector<Plane> planes;
  size_t size = 0;  ///< Bytes that the planes span.

  bool operator==(const Layout&) const = default;
};

/// What one plane of a format is made of.
struct Samples {
  uint8_t bytes = 1;     ///< Size of one sample.
  uint8_t channels = 1;  ///< Samples in a group: 3 for RGB, 2 for NV12's chroma.
  uint8_t x_shift = 0;   ///< One group covers 2^x_shift pixels across,
  uint8_t y_shift = 0;   ///< and 2^y_shift pixels down.
};

/// One entry a plane, or none for a format that make_layout() does not know.
CUDARING_API std::vector<Samples> samples_of(std::string_view format);

/// The layout that GStreamer itself gives such a frame in that memory.
CUDARING_API Layout make_layout(std::string_view format, uint32_t width, uint32_t height,
                                Memory memory);

/// The same planes end to end, all with the pitch that cuMemAllocPitch would pick.
CUDARING_API Layout with_gpu_pitch(Layout layout);

/// Throws unless the layout is within the limits, and each plane within `size`.
CUDARING_API void validate(const Layout& layout);

/// One plane in the caller's own memory, as the source or the target of a copy.
template <class Byte>
struct BasicPlaneData {
  Byte* data = nullptr;
  size_t stride = 0;
};
using PlaneData = BasicPlaneData<std::byte>;
using ConstPlaneData = BasicPlaneData<const std::byte>;

}  // namespace cudaring
