// NUT is FFmpeg's own container for pipes. It takes pictures as they are, and unlike MPEG-TS its
// reader keeps a gap of any length. This writes one video stream, and no index.
#pragma once

#include <string>

#include "base/caps_text.hpp"

namespace cudaring::command {

class NutStream {
 public:
  struct Video {
    std::string fourcc;
    uint32_t width = 0;  ///< 0 where only the codec's own headers tell.
    uint32_t height = 0;
    Fraction pixel_aspect{0, 0};  ///< Likewise.
    bool has_b_frames = false;
  };

  /// Writes the headers.
  explicit NutStream(const Video& video);

  /// Writes one whole picture. Its times are in seconds from the start of the stream.
  void write(std::string_view picture, double pts, double dts, bool keyframe);

 private:
  void put(std::string_view bytes);

  uint64_t position_ = 0;
  uint64_t keyframe_position_ = 0;  // Of the syncpoint ahead of the last keyframe.
};

}  // namespace cudaring::command
