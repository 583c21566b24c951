#include "gst/source/restamper.hpp"

#include <algorithm>

namespace cudaring::gst {
namespace {

/// Seventy years. A peer's times are clamped to this, so that no sum of them overflows.
constexpr int64_t horizon_ns = int64_t{1} << 61;

int64_t bounded(uint64_t time) {
  return GST_CLOCK_TIME_IS_VALID(time) ? static_cast<int64_t>(std::min<uint64_t>(time, horizon_ns))
                                       : 0;
}

/// The smallest timestamp step that container formats can tell from 0.
constexpr int64_t least_step_ns = GST_MSECOND;

/// A segment in which PTS is running time. It starts at its first frame, or a rate converter would
/// fill the time before that.
GstSegment running_time_segment(int64_t first_ns) {
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  segment.start = segment.position = segment.time = segment.base = first_ns;
  return segment;
}

/// How long a frame of that duration is shown in that segment.
int64_t shown_for(int64_t duration_ns, const GstSegment& segment) {
  const double shown_ns = static_cast<double>(bounded(duration_ns)) / std::abs(segment.rate);
  return static_cast<int64_t>(std::clamp<double>(shown_ns, 1, horizon_ns));
}

/// The segment position at which the frame starts to be shown.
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

int64_t running_time_at(guint64 place, const GstSegment& segment) {
  return bounded(gst_segment_to_running_time(&segment, GST_FORMAT_TIME, place));
}

}  // namespace

std::optional<GstSegment> Restamper::stamp(GstBuffer* buffer, const FrameInfo& info,
                                           const GstSegment& theirs, Moment now) {
  Arrival frame{info, theirs, std::max<int64_t>(now.running_ns, 0)};
  frame.info.present_time_ns = std::min(info.present_time_ns, now.monotonic_ns);
  frame.presented_ns = now.to_running(frame.info.present_time_ns);
  // A frame that gets no timestamp cannot re-anchor the time line, so a break in continuity stays
  // pending until a frame gets one.
  frame.follows_break =
      (mode_ != Mode::original || info.pts_ns != no_time) && broken_.exchange(false);

  GST_BUFFER_DURATION(buffer) = info.duration_ns;
  if (mode_ == Mode::clock) return stamp_clock(buffer, frame);
  if (mode_ != Mode::original) {
    const int64_t previous_pts_ns = last_pts_ns_;
    frame.info.pts_ns = pts_or_made(frame);
    // Make up a duration. Without one, a recording's last frame has no length and players skip it.
    if (info.duration_ns == no_time && (info.pts_ns == no_time || mode_ == Mode::continuous)) {
      const bool spaced = !frame.follows_break && last_pts_ns_ > previous_pts_ns;
      GST_BUFFER_DURATION(buffer) =
          duration_or(info, spaced ? last_pts_ns_ - previous_pts_ns : no_time);
    }
  }
  return mode_ == Mode::continuous ? stamp_continuous(buffer, frame)
                                   : stamp_original(buffer, frame);
}

int64_t Restamper::duration_or(const FrameInfo& info, int64_t otherwise_ns) const {
  if (info.duration_ns > 0) return bounded(info.duration_ns);
  return period_ns_ > 0 ? period_ns_ : otherwise_ns;
}

/// The frame's PTS. If it has none, one is made that follows the time of presentation, but is at
/// least a frame's length after the last.
int64_t Restamper::pts_or_made(const Arrival& frame) {
  const FrameInfo& info = frame.info;
  if (info.pts_ns != no_time || frame.follows_break) {
    last_pts_ns_ = bounded(info.pts_ns != no_time ? info.pts_ns : frame.segment.start);
    pts_lead_ns_ = last_pts_ns_ - info.present_time_ns;
  } else {
    last_pts_ns_ = bounded(std::max(info.present_time_ns + pts_lead_ns_,
                                    last_pts_ns_ + duration_or(info, least_step_ns)));
  }
  return info.pts_ns != no_time ? info.pts_ns : last_pts_ns_;
}

bool Restamper::is_stalled(const Arrival& frame, int64_t their_ns) const {
  const int64_t deadline_ns = deadline_ns_;
  return deadline_ns != no_time && frame.presented_ns > their_ns + offset_ns_ + deadline_ns;
}

std::optional<GstSegment> Restamper::stamp_clock(GstBuffer* buffer, const Arrival& frame) {
  // Frames that were presented while this pipeline did not run would be stamped before the last
  // one. They are stamped after it instead, at 15/16 of their spacing, until the stamps have caught
  // up with the clock.
  int64_t earliest_ns = 0;
  if (last_ns_ != no_time) {
    const int64_t interval_ns = std::max<int64_t>(frame.info.present_time_ns - last_present_ns_, 1);
    const int64_t usual_ns =
        std::min<int64_t>(duration_or(frame.info, last_interval_ns_), GST_SECOND);
    const int64_t step_ns = std::min(interval_ns, usual_ns);
    earliest_ns = last_ns_ + step_ns - (step_ns / 16);
    last_interval_ns_ = interval_ns;
  }
  last_present_ns_ = frame.info.present_time_ns;
  GST_BUFFER_PTS(buffer) = last_ns_ = std::max(frame.presented_ns, earliest_ns);
  return frame.follows_break ? std::optional(running_time_segment(last_ns_)) : std::nullopt;
}

std::optional<GstSegment> Restamper::stamp_original(GstBuffer* buffer, const Arrival& frame) {
  const GstSegment& theirs = frame.segment;
  GST_BUFFER_PTS(buffer) = frame.info.pts_ns;
  GST_BUFFER_DTS(buffer) = frame.info.dts_ns;
  const guint64 place = shown_from(frame.info, theirs);
  if (frame.info.pts_ns == no_time) {
    if (std::exchange(theirs_, theirs)) return std::nullopt;
    return cut(theirs, place, frame.now_ns);
  }

  const int64_t their_ns = running_time_at(place, theirs);
  const bool backwards = their_ns + offset_ns_ < last_ns_;
  const bool anchors = frame.follows_break || is_stalled(frame, their_ns) || backwards;
  if (backwards) GST_BUFFER_FLAG_SET(buffer, GST_BUFFER_FLAG_DISCONT);
  if (anchors) offset_ns_ = std::max(frame.now_ns, last_end_ns_) - their_ns;

  last_ns_ = std::clamp<int64_t>(their_ns + offset_ns_, 0, horizon_ns);
  last_end_ns_ = last_ns_ + shown_for(frame.info.duration_ns, theirs);
  if (!anchors && theirs_ && gst_segment_is_equal(&*theirs_, &theirs)) return std::nullopt;
  theirs_ = theirs;
  return cut(theirs, place, last_ns_);
}

std::optional<GstSegment> Restamper::stamp_continuous(GstBuffer* buffer, const Arrival& frame) {
  const bool first = last_ns_ == no_time;
  const int64_t their_ns = running_time_at(shown_from(frame.info, frame.segment), frame.segment);
  const bool jumped = frame.follows_break || their_ns + offset_ns_ <= last_ns_;
  if (jumped) offset_ns_ = last_end_ns_ - their_ns;
  const bool put_back = first || is_stalled(frame, their_ns);
  if (put_back) offset_ns_ = std::max(frame.now_ns, last_end_ns_) - their_ns;

  const int64_t pts_ns = std::clamp<int64_t>(their_ns + offset_ns_, 0, horizon_ns);
  // A frame with no duration is assumed to last as long as the previous one.
  const int64_t spacing_ns = jumped || put_back ? last_end_ns_ - last_ns_ : pts_ns - last_ns_;
  const int64_t duration_ns = duration_or(frame.info, no_time);
  const int64_t shown_ns =
      duration_ns == no_time ? spacing_ns : shown_for(duration_ns, frame.segment);
  if (frame.info.duration_ns > 0) GST_BUFFER_DURATION(buffer) = shown_ns;
  GST_BUFFER_PTS(buffer) = last_ns_ = pts_ns;
  last_end_ns_ = pts_ns + std::max(shown_ns, least_step_ns);
  return first ? std::optional(running_time_segment(pts_ns)) : std::nullopt;
}

}  // namespace cudaring::gst
