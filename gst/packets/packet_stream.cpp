#include "gst/packets/packet_stream.hpp"

#include <algorithm>

#include "gst/gobject/properties.hpp"
#include "gst/metadata/metas.hpp"
#include "gst/packets/packet_caps.hpp"

namespace cudaring::gst {
namespace {

/// A read-only view of the packet, which keeps it alive.
Ref<GstBuffer> wrap(const Packet& packet) {
  const Bytes data = packet.data();
  if (data.empty()) return Ref(gst_buffer_new());
  return Ref(gst_buffer_new_wrapped_full(
      GST_MEMORY_FLAG_READONLY, const_cast<std::byte*>(data.data()), data.size(), 0, data.size(),
      new Packet(packet), [](gpointer kept) { delete static_cast<Packet*>(kept); }));
}

}  // namespace

PacketStream::PacketStream(GstBaseSrc* source, const PacketSourceSettings& settings)
    : source_(source),
      address_(settings.address),
      timeline_(element(), from_seconds(settings.rewind_s)),
      consumer_({.address = settings.address,
                 .name = settings.name,
                 .rewind = from_seconds(settings.rewind_s),
                 .duration = from_seconds(settings.duration_s),
                 .delivery = settings.delivery,
                 .connection_timeout = connection_timeout_of(settings.connection_timeout_s),
                 .reconnect = settings.reconnect,
                 .on_event = [this](const ConsumerEvent& event) {
                   post_event(element(), address_, event);
                 }}) {}

void PacketStream::leave() {
  // At the end of the producer's stream, the consumer has already left by itself.
  if (!ring_ended_ && !left_.exchange(true)) consumer_.leave();
}

GstFlowReturn PacketStream::next(Ref<GstBuffer>& buffer) {
  if (segment_ != Segment::none && !has_segment(source_)) {
    // A flush has removed the segment, and has reset the decoders downstream.
    segment_ = Segment::none;
    offset_ns_.reset();
    arrival_.reset();
    consumer_.skip_to_keyframe();
  }
  while (true) {
    if (arrival_) {
      if (const GstFlowReturn flow = push_caps(); flow != GST_FLOW_OK) return flow;
      if (push_segment(arrival_->packet.info())) break;
      arrival_.reset();
      consumer_.skip_to_keyframe();
    }
    Packet packet;
    const Status status = consumer_.next(packet);
    if (status == Status::interrupted) return GST_FLOW_FLUSHING;
    try {
      packet ? read(packet) : events_.read(consumer_.final_stream_data());
    } catch (const Error& error) {
      if (error.code() != ErrorCode::protocol) throw;
      if (packet) consumer_.drop_producer(packet, error.what());
    }
    if (status == Status::ended) {
      ring_ended_ = true;
      if (segment_ != Segment::none) events_.push();
      if (stream_id_ == 0) warn_("The stream ended with no packet from " + printable(address_));
      return GST_FLOW_EOS;
    }
  }
  events_.push();
  buffer = std::move(arrival_->buffer);
  if (arrival_->packet.dropped_before() > 0) {
    post_qos(element(), buffer.get(), GST_CLOCK_TIME_NONE, consumer_.stats());
  }
  arrival_.reset();
  return GST_FLOW_OK;
}

/// Parses the packet's caps, metas and events, so that corrupt ones are found before any push.
void PacketStream::read(const Packet& packet) {
  const FrameInfo& info = packet.info();
  const bool new_producer = packet.stream_id() != stream_id_;
  if (new_producer) events_.start_producer(packet.sequence() - packet.dropped_before() - 1);
  if (info.caps != caps_text_ && !info.caps.empty()) {
    caps_ = parse_packet_caps(info.caps);
    caps_text_ = info.caps;
    caps_are_pushed_ = false;
  }
  Ref<GstBuffer> buffer = wrap(packet);
  const ReceivedMetas metas(info.metadata, 0, 0);
  warn_of_metas(metas, warn_);
  metas.add_to(buffer.get());
  events_.read(info.stream_data);

  if (new_producer && packet.sequence() > 1 && caps_ && is_container(caps_.get())) {
    const Ref<GstBuffer> header = stream_header_of(caps_.get());
    if (gst_buffer_n_memory(header.get()) > 0) {
      gst_buffer_prepend_memory(buffer.get(), gst_buffer_get_all_memory(header.get()));
    }
  }
  describe_buffer(buffer.get(), info, packet.original_pts_ns());
  if (new_producer || packet.dropped_before() > 0)
    GST_BUFFER_FLAG_SET(buffer.get(), GST_BUFFER_FLAG_DISCONT);
  GST_BUFFER_PTS(buffer.get()) = info.pts_ns;
  GST_BUFFER_DTS(buffer.get()) = info.dts_ns;
  GST_BUFFER_DURATION(buffer.get()) = info.duration_ns;
  stream_id_ = packet.stream_id();
  arrival_ = {packet, std::move(buffer)};
}

GstFlowReturn PacketStream::push_caps() {
  if (caps_are_pushed_) return GST_FLOW_OK;
  GstPad* const pad = GST_BASE_SRC_PAD(source_);
  caps_are_pushed_ = gst_pad_peer_query_accept_caps(pad, caps_.get()) &&
                     gst_base_src_set_caps(source_, caps_.get());
  if (caps_are_pushed_) return GST_FLOW_OK;
  if (GST_PAD_IS_FLUSHING(pad)) return GST_FLOW_FLUSHING;
  post(element(), GST_MESSAGE_ERROR, GST_CORE_ERROR, GST_CORE_ERROR_NEGOTIATION,
       printable(fmt::format(
           "Not negotiated: downstream cannot take the packets of {}, which are "
           "{:.300}. Add a parser such as h264parse, or name the muxer's pad, as in mux.{}_0",
           address_, caps_text_, caps_text_.starts_with("audio/") ? "audio" : "video")));
  return GST_FLOW_NOT_NEGOTIATED;
}

/// Pushes the stream's one segment, which starts at the first packet with a timestamp. False if
/// this packet's running time would be negative, as when the source joined its timeline late.
bool PacketStream::push_segment(const FrameInfo& info) {
  const int64_t stamp_ns = info.pts_ns != no_time ? info.pts_ns : info.dts_ns;
  const Segment wanted = stamp_ns == no_time ? Segment::untimed : Segment::timed;
  if (segment_ >= wanted) return true;

  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  if (wanted == Segment::timed) {
    const int64_t start_ns = info.dts_ns != no_time ? std::min(info.dts_ns, stamp_ns) : stamp_ns;
    const int64_t present_ns = info.present_time_ns - (stamp_ns - start_ns);
    if (!offset_ns_) offset_ns_ = timeline_.offset_for(present_ns);
    if (present_ns + *offset_ns_ < 0) return false;
    segment.start = segment.position = segment.time = start_ns;
    segment.base = present_ns + *offset_ns_;
  }
  gst_base_src_push_segment(source_, &segment);
  segment_ = wanted;
  return true;
}

}  // namespace cudaring::gst
