// A frame as a PNG or a JPEG.
#pragma once

#include <string>

#include "cudaring/batch.hpp"

namespace cudaring::command {

struct RgbImage {
  uint32_t width = 0;
  uint32_t height = 0;
  BatchTensor pixels;  ///< In host memory, with no padding.
};

/// Converts a frame, and makes its pixels square. As in ffplay the height stays, unless a side
/// would be over `longest_side`.
RgbImage to_image(Frame& frame, uint32_t longest_side = limits::dimension);

std::string encode_png(const RgbImage& image);
/// `quality` is from 1 to 100.
std::string encode_jpeg(const RgbImage& image, int quality);

}  // namespace cudaring::command
