#include "gst/sink/schedule.hpp"

#include "gst/elements.hpp"
#include "gst/gobject/clock.hpp"
#include "gst/metadata/references.hpp"

namespace cudaring::gst {
namespace {

/// Lateness up to this is wake-up jitter, which consumers should not inherit.
constexpr int64_t jitter_ns = 10 * GST_MSECOND;

}  // namespace

std::optional<int64_t> Schedule::running_time(GstBuffer* buffer) const {
  const GstSegment& segment = sink_->segment;
  if (segment.format != GST_FORMAT_TIME || !GST_BUFFER_PTS_IS_VALID(buffer)) return std::nullopt;
  // In reverse playback, a frame is shown from its end timestamp.
  const bool from_end = segment.rate < 0 && GST_BUFFER_DURATION_IS_VALID(buffer);
  const GstClockTime time = gst_segment_to_running_time(
      &segment, GST_FORMAT_TIME,
      GST_BUFFER_PTS(buffer) + (from_end ? GST_BUFFER_DURATION(buffer) : 0));
  if (!GST_CLOCK_TIME_IS_VALID(time)) return std::nullopt;
  return static_cast<int64_t>(time);
}

int64_t Schedule::due_time(int64_t running_ns) const {
  return running_ns + gst_base_sink_get_ts_offset(sink_) +
         GST_CLOCK_DIFF(gst_base_sink_get_render_delay(sink_), gst_base_sink_get_latency(sink_));
}

bool Schedule::upstream_is_live() {
  if (!live_) {
    const Ref query(gst_query_new_latency());
    gboolean live = FALSE;
    if (gst_pad_peer_query(GST_BASE_SINK_PAD(sink_), query.get())) {
      gst_query_parse_latency(query.get(), &live, nullptr, nullptr);
    }
    live_ = live != FALSE;
  }
  return *live_;
}

bool Schedule::upstream_can_wait() {
  if (!can_wait_) {
    const Ref query(
        gst_query_new_custom(GST_QUERY_CUSTOM, gst_structure_new_empty(lossless_query)));
    can_wait_ = !upstream_is_live() || gst_pad_peer_query(GST_BASE_SINK_PAD(sink_), query.get());
  }
  return *can_wait_;
}

std::optional<Timeout> Schedule::lateness(GstBuffer* buffer) const {
  const std::optional<int64_t> running = running_time(buffer);
  const std::optional<Moment> now = now_in(GST_ELEMENT_CAST(sink_));
  if (!running || !now) return std::nullopt;
  return Timeout(std::max<int64_t>(now->running_ns - due_time(*running), 0));
}

FrameInfo Schedule::times_of(GstBuffer* buffer) {
  FrameInfo times{.capture_time_ns = reference_time(buffer, Reference::capture)};
  if (sink_->segment.format == GST_FORMAT_TIME) {
    times.stream_time_ns = static_cast<int64_t>(
        gst_segment_to_stream_time(&sink_->segment, GST_FORMAT_TIME, GST_BUFFER_PTS(buffer)));
  }
  const bool syncs = gst_base_sink_get_sync(sink_) != FALSE;
  const bool wants_capture = times.capture_time_ns == no_time && upstream_is_live();
  if (!syncs && !wants_capture) return times;

  const std::optional<int64_t> running = running_time(buffer);
  const std::optional<Moment> now = now_in(GST_ELEMENT_CAST(sink_));
  if (!running || !now) return times;
  if (wants_capture && *running <= now->running_ns)
    times.capture_time_ns = now->to_monotonic(*running);
  if (const int64_t late = now->running_ns - due_time(*running);
      syncs && late >= 0 && late <= jitter_ns) {
    times.present_time_ns = now->monotonic_ns - late;
  }
  return times;
}

void Schedule::make_up_for_wait(GstBuffer* buffer, bool lossless) {
  const int64_t late = lateness(buffer).value_or(Timeout(0)).count();
  if (late <= jitter_ns) return;
  if (upstream_is_live()) {
    if (!lossless) backlog_until_ns_ = running_time(buffer).value_or(0) + late;
  } else if (gst_base_sink_get_sync(sink_)) {
    put_back_ns_ = late;
    gst_base_sink_set_ts_offset(sink_, gst_base_sink_get_ts_offset(sink_) + late);
  }
}

bool Schedule::is_backlog(GstBuffer* buffer) const {
  return backlog_until_ns_ != 0 && running_time(buffer).value_or(INT64_MAX) < backlog_until_ns_;
}

void Schedule::reset() {
  gst_base_sink_set_ts_offset(sink_, gst_base_sink_get_ts_offset(sink_) - put_back_ns_);
  *this = Schedule(sink_);
}

}  // namespace cudaring::gst
