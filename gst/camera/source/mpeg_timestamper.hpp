#pragma once

#include <optional>
#include <vector>

#include "gst/gobject/ref.hpp"

namespace cudaring::camera {

/// Gives a PTS to each picture of MPEG-1, 2 or 4 video. AVI and program streams leave them out.
///
/// A B-frame is shown when it is decoded. An I- or P-frame is shown when the next of those is, so
/// it is held until then, with the B-frames after it. A stream that has every PTS is unchanged.
class MpegTimestamper {
 public:
  using Pictures = std::vector<gst::Ref<GstBuffer>>;

  /// Nothing if the caps are of another codec.
  static std::optional<MpegTimestamper> make(const GstCaps* caps);

  /// Gives the pictures that are ready, in the order of decoding.
  [[nodiscard]] Pictures push(gst::Ref<GstBuffer> picture);
  [[nodiscard]] Pictures drain();

 private:
  explicit MpegTimestamper(bool is_mpeg4) : is_mpeg4_(is_mpeg4) {}

  [[nodiscard]] bool is_b_frame(GstBuffer* picture) const;
  Pictures release(GstClockTime pts);

  bool is_mpeg4_;
  bool is_needed_ = false;
  // Generated timestamps continue from the stream's own.
  std::optional<GstClockTime> last_given_pts_;
  GstClockTime delay_ = 0;
  Pictures held_;
};

}  // namespace cudaring::camera
