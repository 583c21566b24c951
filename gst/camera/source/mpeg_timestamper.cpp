#include "gst/camera/source/mpeg_timestamper.hpp"

#include <algorithm>

#include "gst/gobject/buffers.hpp"

namespace cudaring::camera {
namespace {

constexpr size_t most_b_frames = 16;

}  // namespace

std::optional<MpegTimestamper> MpegTimestamper::make(const GstCaps* caps) {
  const std::string_view type = gst::media_type_in(caps);
  if (type != "video/mpeg" && type != "video/x-divx") return std::nullopt;
  int version = 4;
  gst_structure_get_int(gst_caps_get_structure(caps, 0), "mpegversion", &version);
  return MpegTimestamper(version == 4);
}

MpegTimestamper::Pictures MpegTimestamper::push(gst::Ref<GstBuffer> picture) {
  is_needed_ |= !GST_BUFFER_PTS_IS_VALID(picture.get());
  const bool is_b = is_b_frame(picture.get());
  if (!is_needed_ || !GST_BUFFER_DTS_IS_VALID(picture.get())) {
    if (!is_b && !is_needed_) last_given_pts_ = picture->pts;
    Pictures ready = drain();
    ready.push_back(std::move(picture));
    return ready;
  }
  if (!is_b && last_given_pts_)
    delay_ = picture->dts - std::min(*std::exchange(last_given_pts_, {}), picture->dts);
  picture = gst::writable(std::move(picture));
  const GstClockTime pts = picture->pts = picture->dts - std::min(delay_, picture->dts);
  if (is_b && held_.empty()) return {picture};
  Pictures ready = is_b && held_.size() <= most_b_frames ? Pictures() : release(pts);
  held_.push_back(std::move(picture));
  return ready;
}

MpegTimestamper::Pictures MpegTimestamper::drain() {
  if (held_.empty()) return {};
  const GstBuffer& last = *held_.back().get();
  return release(last.pts + (GST_CLOCK_TIME_IS_VALID(last.duration) ? last.duration : GST_MSECOND));
}

MpegTimestamper::Pictures MpegTimestamper::release(GstClockTime pts) {
  if (!held_.empty()) held_.front()->pts = pts;
  return std::exchange(held_, {});
}

/// ISO/IEC 13818-2, 6.2.3, and 14496-2, 6.2.5.
bool MpegTimestamper::is_b_frame(GstBuffer* picture) const {
  const std::array start_code{std::byte{0}, std::byte{0}, std::byte{1},
                              is_mpeg4_ ? std::byte{0xb6} : std::byte{0}};
  const gst::MappedBytes mapped(picture);
  const Bytes bytes = mapped.bytes();
  const Bytes header(std::ranges::search(bytes, start_code).end(), bytes.end());
  if (header.size() < 2) return false;
  return is_mpeg4_ ? unsigned(header[0]) >> 6 == 2 : (unsigned(header[1]) >> 3 & 7) == 3;
}

}  // namespace cudaring::camera
