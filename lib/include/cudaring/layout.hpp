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

/// Describes the planes of a pixel format.
/// @param format GStreamer's name for it, such as "NV12".
/// @return One entry for each plane, or none for a format that the library does not know.
CUDARING_API std::vector<Samples> samples_of(std::string_view format);

/// Computes the layout that GStreamer itself gives such a frame.
/// @param format GStreamer's name for it, such as "NV12".
/// @param width, height In pixels.
/// @param memory Decides the strides: rows are padded to 4 bytes in host memory, and as by
///     with_gpu_pitch() in CUDA memory.
/// @throws Error ErrorCode::invalid_argument for an unknown format, or a width or height of 0.
/// @throws Error ErrorCode::limit for a width or height over limits::dimension.
CUDARING_API Layout make_layout(std::string_view format, uint32_t width, uint32_t height,
                                Memory memory);

/// Lays the planes out for CUDA memory. It does not validate them.
/// @return `layout` with its planes end to end, all with the pitch that cuMemAllocPitch would pick
///     for the widest.
CUDARING_API Layout with_gpu_pitch(Layout layout);

/// The layout that the same picture, of any format, would have in a slot in that memory.
CUDARING_API Layout in_memory(const Layout& layout, Memory memory);

/// Checks a layout that the caller has built, as Producer::acquire() does.
/// @throws Error ErrorCode::limit if the width, the height, the format's name, the number of planes
///     or `size` is over its limit.
/// @throws Error ErrorCode::invalid_argument if there are no pixels or no planes, `format` is not
///     made of letters, digits and underscores, a plane lies outside `size`, or the planes do not
///     hold the picture of a format that the library knows.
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
