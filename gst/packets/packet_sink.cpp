// cudaringpacketsink.
//
//   gst-launch-1.0 rtspsrc location=rtsp://... ! rtph264depay ! h264parse !
//       cudaringpacketsink address=/tmp/door.video history=30
#include "base/caps_text.hpp"
#include "cudaring/packets.hpp"
#include "gst/elements.hpp"
#include "gst/gobject/buffers.hpp"
#include "gst/packets/packet_caps.hpp"
#include "gst/packets/presentation_clock.hpp"
#include "gst/sink/ring_sink.hpp"

namespace cudaring::gst {
namespace {

struct PacketSinkSettings : RingSinkSettings {
  gdouble history_s;
  guint64 max_bytes;
};

class PacketSink final : public RingSink<PacketSink, PacketSinkSettings, PacketProducer> {
 public:
  explicit PacketSink(GstBaseSink* sink) : RingSink(sink) {
    // After a seek, the keyframe that later packets need may lie before the segment.
    gst_base_sink_set_drop_out_of_segment(sink, FALSE);
  }

  static void describe(GstBaseSinkClass* klass);

 private:
  friend RingSink;

  /// The streaming thread's state, from open() to close().
  struct Run {
    std::shared_ptr<PacketProducer> producer;
    PresentationClock clock;
    std::string caps;
    size_t stream_header_bytes = 0;
  };

  std::shared_ptr<PacketProducer> open(const PacketSinkSettings& given, OnEvent on_event) {
    auto ring = std::make_shared<PacketProducer>(
        PacketProducerOptions{.address = given.address,
                              .history = from_seconds(given.history_s),
                              .max_bytes = given.max_bytes,
                              .allow_lossless = given.allow_lossless,
                              .permissions = given.permissions,
                              .on_event = std::move(on_event)});
    run_ = {ring, PresentationClock(object())};
    return ring;
  }

  void close(const ProducerStats& last) {
    GST_CAT_INFO_OBJECT(cudaring_debug, object(), "Published %" G_GUINT64_FORMAT " packets",
                        last.frames);
    run_.reset();
  }

  gboolean set_caps(GstCaps* caps) {
    abort_on_error([&] {
      run_->caps = take_string(gst_caps_serialize(caps, GST_SERIALIZE_FLAG_NONE));
      if (!is_in_system_memory(caps)) {
        fail(
            ErrorCode::invalid_argument,
            "Packets have to be in system memory, and these are {}. Share frames with cudaringsink",
            run_->caps);
      }
    });
    // MPEG-TS's stream header is its PAT and PMT, which are repeated before each keyframe.
    const bool repeats_header = media_type_of(run_->caps) == "video/mpegts";
    run_->stream_header_bytes =
        repeats_header ? 0 : gst_buffer_get_size(stream_header_of(caps).get());
    return TRUE;
  }

  GstFlowReturn render(GstBuffer* buffer) {
    if (awaits_consumers()) {
      if (const GstFlowReturn flow = wait_for_consumers(); flow != GST_FLOW_OK) return flow;
      schedule().make_up_for_wait(buffer, true);  // Skip nothing: later packets depend on these.
    }
    return publish_in_time(*run_->producer, buffer,
                           [&](Timeout timeout) { return publish(buffer, timeout); });
  }

  Status publish(GstBuffer* buffer, Timeout timeout) {
    const MappedBytes mapped(buffer);
    const FrameInfo times{.capture_time_ns = schedule().times_of(buffer).capture_time_ns,
                          .present_time_ns = run_->clock.time_of(buffer)};
    const Status status =
        run_->producer->publish(mapped.bytes(), is_keyframe(buffer),
                                describer().describe(buffer, times, run_->caps, {}), timeout);
    if (status == Status::ok) describer().count_frame();
    return status;
  }

  /// A stream header buffer lacks the DELTA_UNIT flag, but decoding cannot start at it.
  [[nodiscard]] bool is_keyframe(GstBuffer* buffer) const {
    const bool is_header = GST_BUFFER_FLAG_IS_SET(buffer, GST_BUFFER_FLAG_HEADER) &&
                           gst_buffer_get_size(buffer) <= run_->stream_header_bytes;
    return !is_header && !GST_BUFFER_FLAG_IS_SET(buffer, GST_BUFFER_FLAG_DELTA_UNIT);
  }

  std::optional<Run> run_;
};

void PacketSink::describe(GstBaseSinkClass* klass) {
  gst_element_class_set_static_metadata(
      GST_ELEMENT_CLASS(klass), "cudaring packet sink", "Sink",
      "Shares compressed video, audio or any other packets with other processes, with a history",
      authors);
  add_any_pad(klass, GST_PAD_SINK);
  describe_ring(klass);
  klass->set_caps = Virtual<&PacketSink::set_caps>::call;
  klass->render = Virtual<&PacketSink::render>::call;

  add_setting(klass, &PacketSinkSettings::history_s, history_spec(0, set_when_stopped));
  add_setting(klass, &PacketSinkSettings::max_bytes, max_bytes_spec(set_when_stopped));
}

}  // namespace

GType packet_sink_type() {
  static const GType type = PacketSink::register_type(GST_TYPE_BASE_SINK, "GstCudaRingPacketSink");
  return type;
}

}  // namespace cudaring::gst
