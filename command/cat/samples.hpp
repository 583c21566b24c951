// A frame's samples with no padding, in the orders that ffmpeg reads. No sample changes.
#pragma once

#include <string>

#include "base/formats.hpp"
#include "cudaring/frame.hpp"

namespace cudaring::command {

/// @throws Error For tensors, and for formats whose samples share a word.
const formats::Format& readable_format_of(const Layout& layout);

bool is_rgb(const formats::Format& format);

/// A plane for each of `letters` that the format has, such as "YUV". Words are little-endian.
std::string planar_samples(Frame& frame, std::string_view letters);

/// R, G and B for each pixel. Words are big-endian.
std::string interleaved_rgb(Frame& frame);

}  // namespace cudaring::command
