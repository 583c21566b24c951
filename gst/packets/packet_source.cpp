// cudaringpacketsrc.
//
//   gst-launch-1.0 cudaringpacketsrc address=/tmp/door.video rewind=10 duration=20 !
//       h264parse ! mp4mux ! filesink location=event.mp4
#include "gst/elements.hpp"
#include "gst/metadata/caps.hpp"
#include "gst/packets/packet_stream.hpp"
#include "gst/source/ring_source.hpp"

namespace cudaring::gst {
namespace {

/// Gives a sink with sync=true some slack for a late packet.
constexpr GstClockTime reported_latency = 20 * GST_MSECOND;

constexpr GEnumValue packet_deliveries[] = {
    {int(Delivery::drop_oldest), "Resume at a keyframe after falling out of what is kept",
     "drop-oldest"},
    {int(Delivery::lossless), "Drop nothing: the producer waits once this is max-bytes behind",
     "lossless"},
    {}};

class PacketSource final : public RingSource<PacketSource, PacketSourceSettings, PacketStream> {
 public:
  explicit PacketSource(GstPushSrc* source) : RingSource(source) {}

  static void describe(GstPushSrcClass* klass);

 private:
  friend RingSource;

  std::shared_ptr<PacketStream> make_stream(const PacketSourceSettings& given) {
    return std::make_shared<PacketStream>(base(), given);
  }

  gboolean query(GstQuery* query) {
    if (GST_QUERY_TYPE(query) != GST_QUERY_LATENCY) return common_query(query);
    gst_query_set_latency(query, TRUE, reported_latency, GST_CLOCK_TIME_NONE);
    return TRUE;
  }

  GstCaps* get_caps(GstCaps* filter) {
    Ref current(gst_pad_get_current_caps(GST_BASE_SRC_PAD(base())));
    return filtered(current ? std::move(current) : Ref(gst_caps_new_any()), filter);
  }
};

void PacketSource::describe(GstPushSrcClass* klass) {
  using Settings = PacketSourceSettings;
  gst_element_class_set_static_metadata(
      GST_ELEMENT_CLASS(klass), "cudaring packet source", "Source",
      "Reads the packets that another process shares, from a keyframe in the present or the past",
      authors);
  add_any_pad(klass, GST_PAD_SRC);
  describe_ring(klass);
  GST_BASE_SRC_CLASS(klass)->query = Virtual<&PacketSource::query>::call;
  GST_BASE_SRC_CLASS(klass)->get_caps = Virtual<&PacketSource::get_caps>::call;

  add_setting(klass, &Settings::rewind_s,
              seconds_spec("rewind", "Rewind",
                           "Start at the last keyframe at or before so many seconds ago, or at the "
                           "oldest"));
  add_setting(klass, &Settings::duration_s,
              seconds_spec("duration", "Duration",
                           "End so many seconds after the moment rewound to (0 = never)"));
  add_setting(klass, &Settings::delivery,
              g_param_spec_enum(
                  "delivery", "Delivery", "What happens when this consumer falls behind",
                  enum_type("GstCudaRingPacketDelivery", packet_deliveries), 0, set_when_stopped));
}

}  // namespace

GType packet_source_type() {
  static const GType type = PacketSource::register_type(GST_TYPE_PUSH_SRC, "GstCudaRingPacketSrc");
  return type;
}

}  // namespace cudaring::gst
