// NUT is FFmpeg's own container for pipes. It takes pictures as they are, and unlike MPEG-TS its
// reader keeps a gap of any length. This writes one video stream, and no index.
#pragma once

#include <string>

#include "base/caps_text.hpp"
#include "cat/frame_rate.hpp"

namespace cudaring::command {

class NutStream {
 public:
  struct Video {
    std::string fourcc;
    uint32_t width = 0;  ///< 0 if only the codec's headers have the size.
    uint32_t height = 0;
    Fraction pixel_aspect{0, 0};  ///< 0:0 if unknown.
    bool has_b_frames = false;
  };

  struct Picture {
    std::string bytes;
    double pts, dts;  ///< In seconds from the start of the stream.
    bool is_keyframe;
  };

  explicit NutStream(Video video);
  NutStream(const NutStream&) = delete;
  NutStream& operator=(const NutStream&) = delete;

  /// Writes one whole picture, or holds it back as a RateMeter does.
  void write(Picture picture, std::string_view caps);
  [[nodiscard]] Timeout patience() const { return meter_.patience(); }
  void flush() { meter_.flush(); }

 private:
  void put_headers(Fraction rate);
  void put_picture(const Picture& picture);
  void put(std::string_view bytes);

  const Video video_;
  RateMeter<Picture> meter_;
  uint64_t position_ = 0;
  uint64_t keyframe_position_ = 0;  // Of the syncpoint ahead of the last keyframe.
};

}  // namespace cudaring::command
