#include "gst/camera/source/rtp_track.hpp"

#include <gst/rtp/rtp.h>

#include "base/scope_exit.hpp"
#include "gst/gobject/buffers.hpp"

namespace cudaring::camera {
namespace {

/// Extended timestamps start in the middle of this range, since a PTS cannot be negative. One that
/// leaves the range starts over, which looks like a clock step.
constexpr int64_t most_ticks = int64_t{1} << 40;
constexpr int least_clock_rate = 1000;

int64_t to_nanoseconds(int64_t ticks, int clock_rate) {
  return int64_t(gst_util_uint64_scale_int(std::max<int64_t>(ticks, 0), GST_SECOND, clock_rate));
}

/// The extended timestamp nearest to `ticks` whose low 32 bits are `timestamp`.
int64_t nearest_to(int64_t ticks, uint32_t timestamp) {
  return ticks + int32_t(timestamp - uint32_t(ticks));
}

std::string_view text_in(const GstCaps* caps, const char* field) {
  const char* const text = gst_structure_get_string(gst_caps_get_structure(caps, 0), field);
  return text ? text : "";
}

std::optional<Codec> codec_in(const GstCaps* caps) {
  const std::string_view name = text_in(caps, "encoding-name");
  if (name == "H264") return Codec::h264;
  if (name == "H265" || name == "HEVC") return Codec::h265;
  return std::nullopt;
}

/// The caps without the fields from the PLAY response, which make a depayloader drop packets.
Ref<GstCaps> plain_rtp_caps(const GstCaps* caps) {
  Ref plain(gst_caps_copy(caps));
  GstStructure* const fields = gst_caps_get_structure(plain.get(), 0);
  gst_structure_set_name(fields, "application/x-rtp");
  gst_structure_remove_fields(fields, "clock-base", "seqnum-base", "npt-start", "npt-stop",
                              "play-speed", "play-scale", "ssrc", nullptr);
  // An SDP need not name a static payload type, and unnamed caps would match any depayloader.
  int type = 0;
  const GstRTPPayloadInfo* const known =
      gst_structure_get_int(fields, "payload", &type) ? gst_rtp_payload_info_for_pt(type) : nullptr;
  if (!gst_structure_has_field(fields, "encoding-name"))
    gst_structure_set(fields, "encoding-name", G_TYPE_STRING, known ? known->encoding_name : "",
                      nullptr);
  // RFC 3640 requires `mode`, but ffmpeg accepts an SDP without it.
  if (text_in(plain.get(), "encoding-name") == "MPEG4-GENERIC" &&
      !gst_structure_has_field(fields, "mode"))
    gst_structure_set(fields, "mode", G_TYPE_STRING, "AAC-hbr", nullptr);
  return plain;
}

auto depayloaders_for(const GstCaps* caps) {
  const Ref<GstCaps> plain = plain_rtp_caps(caps);
  auto factories = gst::factories_for(GST_ELEMENT_FACTORY_TYPE_DEPAYLOADER, plain.get());
  std::erase_if(factories, [&](const Ref<GstElementFactory>& factory) {
    return !gst_element_factory_can_sink_all_caps(factory.get(), plain.get());
  });
  return factories;
}

}  // namespace

RtpTrack::RtpTrack(Connection& connection, Track track, Transport transport,
                   std::function<Ref<GstCaps>(unsigned)> caps_for)
    : connection_(connection),
      track_(track),
      transport_(transport),
      caps_for_(std::move(caps_for)),
      sequencer_(transport, std::bind_front(&RtpTrack::unpack, this)),
      taps_(connection, {.pace_of = [](GstPad*) { return Pace::live; },
                         .complete = [this](Sample& sample) { complete(sample); }}) {}

bool RtpTrack::can_unpack(const GstCaps* caps) {
  return codec_in(caps) || !depayloaders_for(caps).empty();
}

void RtpTrack::push_rtp(GstBuffer* buffer) noexcept try {
  GstRTPBuffer rtp = GST_RTP_BUFFER_INIT;
  if (has_failed_ || !gst_rtp_buffer_map(buffer, GST_MAP_READ, &rtp)) return;
  RtpSequencer::Packet packet{Ref<GstBuffer>::share(buffer), gst_rtp_buffer_get_seq(&rtp),
                              gst_rtp_buffer_get_ssrc(&rtp), now_ns()};
  const unsigned type = gst_rtp_buffer_get_payload_type(&rtp);
  gst_rtp_buffer_unmap(&rtp);
  packet.is_foreign = !takes_payload_type(type);
  if (track_ == Track::video && !packet.is_foreign) connection_.note_video();
  sequencer_.push(std::move(packet));
} catch (const std::exception& error) {
  has_failed_ = true;
  never_throw([&] {
    track_ == Track::video ? connection_.give_up({State::broken, error.what()})
                           : connection_.give_up_audio(error.what());
  });
}

/// Accepts only the first payload type that the SDP describes and that can be depayloaded.
bool RtpTrack::takes_payload_type(unsigned type) {
  if (payload_type_) return type == payload_type_;
  const Ref<GstCaps> caps = caps_for_(type);
  if (!caps || !can_unpack(caps.get())) return false;
  payload_type_ = type;
  caps_ = plain_rtp_caps(caps.get());
  gst_structure_get_int(gst_caps_get_structure(caps_.get(), 0), "clock-rate", &clock_rate_);
  if (clock_rate_ < least_clock_rate) clock_rate_ = 90'000;
  const std::optional<Codec> codec = codec_in(caps_.get());
  codec ? start_assembler(*codec) : start_depayloader();
  return true;
}

void RtpTrack::start_assembler(Codec codec) {
  const std::string_view order_numbers = text_in(caps_.get(), "sprop-max-don-diff");
  assembler_.emplace(
      codec, !order_numbers.empty() && order_numbers != "0",
      [this, caps = access_unit_caps(codec)](const PictureAssembler::Picture& picture) {
        Sample sample{.packet = {gst::copy_to_buffer(picture.bytes), caps},
                      .arrival_ns = picture.arrival_ns,
                      .after_loss = picture.after_loss,
                      .timestamp_ns = picture.timestamp_ns};
        complete(sample);
        connection_.add(Track::video, std::move(sample), Pace::live);
      });
  for (const char* const field : {"sprop-parameter-sets", "sprop-vps", "sprop-sps", "sprop-pps"}) {
    g_auto(GStrv) sets = g_strsplit(std::string(text_in(caps_.get(), field)).c_str(), ",", 0);
    for (gchar** set = sets; *set; ++set) {
      gsize size = 0;
      g_autofree guchar* bytes = g_base64_decode(*set, &size);
      assembler_->add_units(std::as_bytes(std::span(bytes, size)), {});
    }
  }
}

void RtpTrack::start_depayloader() {
  gst::Elements chain;
  gst::append_best(chain, depayloaders_for(caps_.get()));
  // By default rtpg726depay assumes AAL2 packing, even where the SDP names RFC 3551's.
  if (gst::has_property(chain[0].get(), "force-aal2"))
    g_object_set(chain[0].get(), "force-aal2", FALSE, nullptr);
  const auto on_pad = +[](GstElement*, GstPad* pad, RtpTrack* self) {
    self->connection_.guard([&] { self->taps_.add(pad, pad); });
  };
  g_signal_connect(chain.emplace_back(gst::make_element("parsebin")).get(), "pad-added",
                   G_CALLBACK(on_pad), this);
  depayloader_.emplace(chain, gst::ElementChain::Output());
}

void RtpTrack::unpack(RtpSequencer::Packet packet, bool after_gap) {
  if (depayloader_) packet.buffer = gst::writable(std::move(packet.buffer));
  GstRTPBuffer rtp = GST_RTP_BUFFER_INIT;
  if (!gst_rtp_buffer_map(packet.buffer.get(), depayloader_ ? GST_MAP_READWRITE : GST_MAP_READ,
                          &rtp))
    return;
  {
    const ScopeExit unmap([&] { gst_rtp_buffer_unmap(&rtp); });
    const int64_t timestamp_ns = unwrap(gst_rtp_buffer_get_timestamp(&rtp));
    const bool is_loss = after_gap && !hides_no_loss(timestamp_ns);
    if (timestamp_ns != last_timestamp_ns_) last_step_ns_ = timestamp_ns - last_timestamp_ns_;
    has_reordered_ |= last_step_ns_ < 0 && last_step_ns_ > -longest_run_ns;
    last_timestamp_ns_ = timestamp_ns;
    const bool is_first = std::exchange(last_had_marker_, gst_rtp_buffer_get_marker(&rtp) != FALSE);

    if (assembler_) {
      if (is_first && !last_had_marker_) connection_.announce_picture();
      if (is_loss) assembler_->note_loss();
      const auto* const payload = static_cast<const std::byte*>(gst_rtp_buffer_get_payload(&rtp));
      return assembler_->push({Bytes(payload, gst_rtp_buffer_get_payload_len(&rtp)),
                               last_had_marker_, timestamp_ns, packet.arrival_ns});
    }
    // Renumber the packets, so that the depayloader sees a gap only at a real loss.
    has_loss_ |= is_loss;
    gst_rtp_buffer_set_seq(&rtp, own_sequence_ += is_loss ? 2 : 1);
    gst_rtp_buffer_set_ssrc(&rtp, 1);
    // AAC's depayloaders wait for a marker, which some cameras never set.
    has_markers_ |= last_had_marker_;
    if (!has_markers_ && track_ == Track::audio &&
        text_in(caps_.get(), "encoding-name").starts_with("MP"))
      gst_rtp_buffer_set_marker(&rtp, TRUE);
  }
  packet.buffer->pts = last_timestamp_ns_;
  packet.buffer->dts = GST_CLOCK_TIME_NONE;
  if (depayloader_) depayloader_->push(std::move(packet.buffer), caps_);
}

int64_t RtpTrack::unwrap(uint32_t timestamp) {
  int64_t ticks = ticks_ ? nearest_to(*ticks_, timestamp) : -1;
  if (ticks < 0 || ticks > most_ticks) ticks = (most_ticks / 2) + timestamp;
  ticks_ = ticks;
  return to_nanoseconds(ticks, clock_rate_);
}

/// Whether a gap in the sequence numbers is harmless. Some cameras skip numbers between pictures.
/// Over TCP, nothing is lost if the last picture was complete and the next is on time. With
/// B-frames the timestamps cannot show that, and nor can markers that are also set within pictures.
bool RtpTrack::hides_no_loss(int64_t timestamp_ns) const {
  if (has_reordered_ || (assembler_ && assembler_->has_wrong_markers())) return false;
  const int64_t step_ns = timestamp_ns - last_timestamp_ns_;
  return transport_ == Transport::tcp && last_had_marker_ && step_ns > 0 &&
         step_ns <= last_step_ns_ + (last_step_ns_ / 2);
}

void RtpTrack::complete(Sample& sample) {
  sample.after_loss |= std::exchange(has_loss_, false);
  if (text_in(caps_.get(), "encoding-name").starts_with("MP2T")) return;  // It has its own clock.
  sample.decode_timestamp_ns.reset();
  const Lock lock(mutex_);
  if (report_ && ticks_ && sample.timestamp_ns) {
    const int64_t reported_ns =
        to_nanoseconds(nearest_to(*ticks_, report_->timestamp), clock_rate_);
    sample.ntp_time_ns =
        std::max<int64_t>(report_->ntp_time_ns + *sample.timestamp_ns - reported_ns, 0);
  }
  sample.shared_time_ns = sample.ntp_time_ns;
}

void RtpTrack::push_rtcp(GstBuffer* buffer) noexcept {
  GstRTCPBuffer rtcp = GST_RTCP_BUFFER_INIT;
  if (!gst_rtcp_buffer_validate_reduced(buffer) ||
      !gst_rtcp_buffer_map(buffer, GST_MAP_READ, &rtcp))
    return;
  GstRTCPPacket packet;
  for (bool more = gst_rtcp_buffer_get_first_packet(&rtcp, &packet); more;
       more = gst_rtcp_packet_move_to_next(&packet)) {
    const GstRTCPType type = gst_rtcp_packet_get_type(&packet);
    if (type == GST_RTCP_TYPE_BYE && track_ == Track::video) connection_.end();
    if (type != GST_RTCP_TYPE_SR) continue;
    guint64 ntp_time = 0;
    guint32 timestamp = 0;
    gst_rtcp_packet_sr_get_sender_info(&packet, nullptr, &ntp_time, &timestamp, nullptr, nullptr);
    const Lock lock(mutex_);
    report_ = {int64_t(gst_util_uint64_scale(ntp_time, GST_SECOND, guint64{1} << 32)), timestamp};
  }
  gst_rtcp_buffer_unmap(&rtcp);
}

}  // namespace cudaring::camera
