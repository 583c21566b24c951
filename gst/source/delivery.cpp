#include "gst/source/delivery.hpp"

#include <algorithm>

#include "gst/metadata/references.hpp"

namespace cudaring::gst {

void describe_buffer(GstBuffer* buffer, const FrameInfo& info, int64_t original_pts_ns) {
  // These describe the producer's GstBuffer object, and not its contents.
  constexpr guint own_flags =
      (guint{GST_MINI_OBJECT_FLAG_LAST} - 1) | guint{GST_BUFFER_FLAG_TAG_MEMORY};
  GST_BUFFER_FLAG_SET(buffer, info.flags & ~own_flags);
  GST_BUFFER_OFFSET(buffer) = info.offset;
  GST_BUFFER_OFFSET_END(buffer) = info.offset_end;
  set_reference_time(buffer, Reference::original, original_pts_ns, info.duration_ns);
  set_reference_time(buffer, Reference::capture, info.capture_time_ns);
}

void warn_of_metas(const ReceivedMetas& metas, WarnOnce& warn) {
  if (metas.has_stand_in_labels()) {
    warn(
        "Too many different labels for GStreamer, which never frees one. New ones are in each "
        "buffer's CudaRingLabelsMeta. Put what varies in track_id or in the application's bytes");
  }
  if (metas.lacks_analytics_tracks()) {
    warn(
        "A frame has too many regions and tracks for an analytics meta. Its track ids are only in "
        "the `detection` parameter of each region of interest, which a scaler drops");
  }
  for (const std::string& name : metas.left_out()) {
    warn("Downstream does not get the meta " + name +
         ": this process cannot read it. Register it before the pipeline starts");
  }
}

bool has_segment(GstBaseSrc* source) {
  return static_cast<bool>(
      Ref(gst_pad_get_sticky_event(GST_BASE_SRC_PAD(source), GST_EVENT_SEGMENT, 0)));
}

void EventPusher::read(Bytes stream_data) {
  std::ranges::move(log_.read(stream_data), std::back_inserter(unpushed_));
}

void EventPusher::push() {
  if (unpushed_.empty()) return;
  // After a flush, GstBaseSrc resends the segment only with the next buffer, too late for events.
  if (!has_segment(source_)) {
    const GstSegment segment = source_->segment;
    gst_base_src_push_segment(source_, &segment);
  }
  GstPad* const pad = GST_BASE_SRC_PAD(source_);
  auto event = unpushed_.begin();
  for (; event != unpushed_.end(); ++event) {
    if (!gst_pad_push_event(pad, Ref(*event).release()) && GST_PAD_IS_FLUSHING(pad)) break;
  }
  unpushed_.erase(unpushed_.begin(), event);
}

void post_qos(GstElement* source, GstBuffer* buffer, GstClockTime running_time,
              const ConsumerStats& stats) {
  GstMessage* const message =
      gst_message_new_qos(GST_OBJECT_CAST(source), TRUE, running_time, GST_CLOCK_TIME_NONE,
                          GST_BUFFER_PTS(buffer), GST_BUFFER_DURATION(buffer));
  gst_message_set_qos_stats(message, GST_FORMAT_BUFFERS, stats.delivered, stats.dropped);
  gst_element_post_message(source, message);
}

void post_event(GstElement* source, std::string_view address, const ConsumerEvent& event) {
  const auto alive = Ref<GstElement>::share(source);
  if (event.kind == ConsumerEvent::Kind::unfinished) return post_warning(source, event.message);
  const bool lost = event.kind == ConsumerEvent::Kind::lost;
  const bool connected = event.kind == ConsumerEvent::Kind::connected;
  GstStructure* const structure =
      gst_structure_new(connected ? "cudaring-connected" : "cudaring-disconnected", "address",
                        G_TYPE_STRING, printable(address).c_str(), "stream_id", G_TYPE_UINT64,
                        event.stream_id, "lost", G_TYPE_BOOLEAN, gboolean{lost}, nullptr);

  GST_CAT_INFO_OBJECT(cudaring_debug, source, "%s", event.message.c_str());
  if (lost || !event.unfinished.empty()) post_warning(source, event.message);
  gst_element_post_message(source, gst_message_new_element(GST_OBJECT_CAST(source), structure));
  g_object_notify(G_OBJECT(source), "connected");
}

}  // namespace cudaring::gst
