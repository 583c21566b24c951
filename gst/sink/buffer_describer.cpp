#include "gst/sink/buffer_describer.hpp"

namespace cudaring::gst {

void BufferDescriber::handle_event(GstEvent* event) {
  using Result = EventLogWriter::Result;
  const auto leave_out = [&](const char* why) {
    GST_CAT_WARNING_OBJECT(cudaring_debug, sink_, "Cannot send %" GST_PTR_FORMAT, event);
    warn_(std::string("Consumers do not get a ") + GST_EVENT_TYPE_NAME(event) + " event: " + why);
  };
  switch (events_.add(event)) {
    case Result::ok: break;
    case Result::unfit: leave_out("it cannot be serialized, or is over 256 KiB"); break;
    case Result::no_room: leave_out("the events ahead of one frame are over 1 MiB together"); break;
    case Result::displaced_sticky:
      warn_("Late joiners do not get the oldest sticky events: they are over 1 MiB together");
      break;
  }
}

FrameInfo BufferDescriber::describe(GstBuffer* buffer, const FrameInfo& times,
                                    std::string_view caps, const MetaOptions& options) {
  for (const std::string& name : write_metas(buffer, options, metadata_)) {
    warn_("Consumers do not get the meta " + name + ": it cannot be serialized");
  }

  FrameInfo info = times;
  info.pts_ns = static_cast<int64_t>(GST_BUFFER_PTS(buffer));
  info.dts_ns = static_cast<int64_t>(GST_BUFFER_DTS(buffer));
  info.duration_ns = static_cast<int64_t>(GST_BUFFER_DURATION(buffer));
  info.offset = GST_BUFFER_OFFSET(buffer);
  info.offset_end = GST_BUFFER_OFFSET_END(buffer);
  info.flags = GST_BUFFER_FLAGS(buffer);
  info.caps = caps;
  info.metadata = metadata_;
  info.stream_data = events_.bytes();
  return info;
}

}  // namespace cudaring::gst
