#include "gst/packets/presentation_clock.hpp"

#include <algorithm>

#include "cudaring/common.hpp"
#include "gst/gobject/ref.hpp"

namespace cudaring::gst {

int64_t PresentationClock::time_of(GstBuffer* buffer) {
  const GstClockTime stamp =
      GST_BUFFER_PTS_IS_VALID(buffer) ? GST_BUFFER_PTS(buffer) : GST_BUFFER_DTS(buffer);
  const Ref clock(gst_element_get_clock(GST_ELEMENT_CAST(sink_)));
  if (!clock || sink_->segment.format != GST_FORMAT_TIME || !GST_CLOCK_TIME_IS_VALID(stamp))
    return no_time;
  guint64 distance = 0;
  const int sign =
      gst_segment_to_running_time_full(&sink_->segment, GST_FORMAT_TIME, stamp, &distance);
  const int64_t running_ns =
      sign * static_cast<int64_t>(std::min<guint64>(distance, INT64_MAX / 4));

  // A pause or clock drift moves the base. Do not update it at a B-frame, since that could change
  // the pictures' display order.
  const bool keyframe = !GST_BUFFER_FLAG_IS_SET(buffer, GST_BUFFER_FLAG_DELTA_UNIT);
  if (!base_ns_ || keyframe || running_ns > latest_ns_) {
    follow(clock.get());
    base_ns_ =
        static_cast<int64_t>(gst_element_get_base_time(GST_ELEMENT_CAST(sink_))) + clock_offset_ns_;
    latest_ns_ = running_ns;
  }
  return std::max<int64_t>(*base_ns_ + running_ns, 0);
}

/// Corrects the offset only once it is surely wrong, so that timestamps do not inherit the noise of
/// reading two clocks. With GStreamer's default clock it stays 0.
void PresentationClock::follow(GstClock* clock) {
  constexpr int64_t tolerance_ns = 2 * GST_MSECOND;
  const int64_t before_ns = now_ns();
  const auto theirs_ns = static_cast<int64_t>(gst_clock_get_time(clock));
  const int64_t least_ns = before_ns - theirs_ns;
  const int64_t most_ns = now_ns() - theirs_ns;
  if (clock_offset_ns_ < least_ns - tolerance_ns || clock_offset_ns_ > most_ns + tolerance_ns) {
    clock_offset_ns_ = std::clamp(clock_offset_ns_, least_ns, most_ns);
  }
}

}  // namespace cudaring::gst
