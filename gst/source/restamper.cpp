#include "gst/source/restamper.hpp"

#include <algorithm>

namespace cudaring::gst {
namespace {

/// Seventy years. A peer's times are cut to this, so that no sum of them overflows.
constexpr int64_t horizon_ns = int64_t{1} << 61;

int64_t bounded(uint64_t time) {
  return GST_CLOCK_TIME_IS_VALID(time) ? static_cast<int64_t>(std::min<uint64_t>(time, horizon_ns))
                                       : 0;
}

GstSegment default_segment() {
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  return segment;
}

/// The place in the segment at which the frame starts to be shown.
guint64 shown_from(const FrameInfo& info, const GstSegment& segment) {
  const guint64 place = bounded(info.pts_ns) + (segment.rate < 0 ? bounded(info.duration_ns) : 0);
  return std::clamp(place, segment.start, segment.stop);
}

/// The rest of `segment` from `place` on, where running time is `base`.
GstSegment cut(const GstSegment& segment, guint64 place, int64_t base) {
  GstSegment rest = segment;
  (segment.rate > 0 ? rest.start : rest.stop) = place;
  const guint64 earliest = segment.applied_rate > 0 ? rest.start : rest.stop;
  rest.time = bounded(gst_segment_to_stream_time(&segment, GST_FORMAT_TIME, earliest));
  rest.position = place;
  rest.offset = 0;
  rest.base = base;
  return rest;
}

}  // namespace

std::optional<GstSegment> Restamper::stamp(GstBuffer* buffer, const FrameInfo& info,
                                           const GstSegment& theirs, Moment now) {
  GST_BUFFER_DURATION(buffer) = info.duration_ns;
  if (mode_ == Mode::original) {
    GST_BUFFER_PTS(buffer) = info.pts_ns;
    GST_BUFFER_DTS(buffer) = info.dts_ns;
    return stamp_original(buffer, info, theirs, now);
  }
  const bool first = last_ns_ == no_time;
  const int64_t presented = now.to_running(std::min(info.present_time_ns, now.monotonic_ns));
  GST_BUFFER_PTS(buffer) = last_ns_ = std::max(presented, last_ns_ + 1);
  return first ? std::optional(default_segment()) : std::nullopt;
}

std::optional<GstSegment> Restamper::stamp_original(GstBuffer* buffer, const FrameInfo& info,
                                                    const GstSegment& theirs, Moment now) {
  const bool same_segment = theirs_ && gst_segment_is_equal(&*theirs_, &theirs);
  const guint64 place = shown_from(info, theirs);
  const int64_t their_ns = bounded(gst_segment_to_running_time(&theirs, GST_FORMAT_TIME, place));
  if (info.pts_ns == no_time) {
    // There is nothing to place. The first frame that has a time does that.
    if (std::exchange(theirs_, theirs)) return std::nullopt;
    return cut(theirs, place, std::max<int64_t>(now.running_ns, 0));
  }

  const int64_t deadline_ns = deadline_ns_;
  const int64_t presented = now.to_running(std::min(info.present_time_ns, now.monotonic_ns));
  const bool stalled = deadline_ns != no_time && presented > their_ns + offset_ns_ + deadline_ns;
  const bool backwards = their_ns + offset_ns_ < last_ns_;
  const bool anchors = broken_.exchange(false) || stalled || backwards;
  if (backwards) GST_BUFFER_FLAG_SET(buffer, GST_BUFFER_FLAG_DISCONT);
  if (anchors) offset_ns_ = std::max({now.running_ns, last_end_ns_, int64_t{0}}) - their_ns;

  last_ns_ = std::clamp<int64_t>(their_ns + offset_ns_, 0, horizon_ns);
  const double shown_ns = static_cast<double>(bounded(info.duration_ns)) / std::abs(theirs.rate);
  last_end_ns_ = last_ns_ + static_cast<int64_t>(std::clamp<double>(shown_ns, 1, horizon_ns));
  if (!anchors && same_segment) return std::nullopt;
  theirs_ = theirs;
  return cut(theirs, place, last_ns_);
}

}  // namespace cudaring::gst
