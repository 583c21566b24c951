#include "gst/camera/source/rtsp_source.hpp"

#include "gst/gobject/buffers.hpp"

namespace cudaring::camera {
namespace {

/// Schemes such as rtspu:// name the transport themselves. Over TLS it is TCP, since datagrams
/// would bypass the encryption.
Transport transport_for(const Connection& connection) {
  const std::string& scheme = connection.location.scheme;
  if (scheme == "rtsp") return connection.settings.transport;
  return scheme.ends_with('u') || scheme == "rtsp-sdp" ? Transport::udp : Transport::tcp;
}

/// Pad probes that divert the pad's buffers to an RtpTrack, so that its element never gets them.
GstPadProbeReturn divert_rtp(GstPad*, GstPadProbeInfo* info, gpointer track) {
  static_cast<RtpTrack*>(track)->push_rtp(GST_PAD_PROBE_INFO_BUFFER(info));
  return GST_PAD_PROBE_DROP;
}

GstPadProbeReturn divert_rtcp(GstPad*, GstPadProbeInfo* info, gpointer track) {
  static_cast<RtpTrack*>(track)->push_rtcp(GST_PAD_PROBE_INFO_BUFFER(info));
  // Some cameras disconnect a client that sends no receiver reports, and rtpsession sends none
  // until it has had a buffer. So pass it this invalid RTCP packet, which it ignores.
  gst_buffer_unref(GST_BUFFER_CAST(std::exchange(info->data, gst_buffer_new_memdup("\0\0\0", 4))));
  return GST_PAD_PROBE_OK;
}

/// rtspsrc posts no error when the camera closes the connection. It only ends the tracks.
GstPadProbeReturn notice_end(GstPad*, GstPadProbeInfo* info, gpointer data) {
  Connection& connection = *static_cast<Connection*>(data);
  if (GST_EVENT_TYPE(GST_PAD_PROBE_INFO_EVENT(info)) == GST_EVENT_EOS)
    connection.guard([&] { connection.give_up({State::absent, "It has closed the connection"}); });
  return GST_PAD_PROBE_OK;
}

}  // namespace

RtspSource::RtspSource(Connection& connection, bool skips_audio)
    : Source(connection), skips_audio_(skips_audio), transport_(transport_for(connection)) {
  const Ref<GstElement> source = add_source_element();
  // rtspsrc cannot be stopped in mid-packet, and by default waits 20 s for the rest of one. Make it
  // time out just after the camera's own timeout.
  g_object_set(source.get(), "tcp-timeout",
               guint64((connection.settings.timeout_s + 0.5) * G_USEC_PER_SEC), nullptr);
  const std::string& scheme = connection.location.scheme;
  if (scheme == "rtsp" || scheme == "rtsps") {
    gst_util_set_object_arg(G_OBJECT(source.get()), "protocols",
                            transport_ == Transport::tcp ? "tcp" : "udp");
  }

  const auto on_stream =
      +[](GstElement*, guint number, GstCaps* caps, RtspSource* self) -> gboolean {
    bool is_wanted = false;
    self->connection_.guard([&] { is_wanted = self->select(number, caps); });
    return is_wanted;
  };
  const auto on_request = +[](GstElement*, GstRTSPMessage* request, RtspSource* self) -> gboolean {
    self->connection_.guard([&] { self->note_request(request); });
    return TRUE;
  };
  const auto on_manager = +[](GstElement*, GstElement* manager, RtspSource* self) {
    const auto on_pad = +[](GstElement* element, GstPad* pad, RtspSource* owner) {
      owner->connection_.guard([&] { owner->tap(element, pad); });
    };
    g_signal_connect(manager, "pad-added", G_CALLBACK(on_pad), self);
  };
  g_signal_connect(source.get(), "select-stream", G_CALLBACK(on_stream), this);
  g_signal_connect(source.get(), "before-send", G_CALLBACK(on_request), this);
  g_signal_connect(source.get(), "new-manager", G_CALLBACK(on_manager), this);
}

RtspSource::~RtspSource() {
  stop();
}

/// Selects the first video track and the first audio track that can be depayloaded.
bool RtspSource::select(unsigned number, const GstCaps* caps) {
  connection_.note_answer();
  const char* const media = gst_structure_get_string(gst_caps_get_structure(caps, 0), "media");
  const bool is_video = g_strcmp0(media, "video") == 0;
  const bool is_audio = g_strcmp0(media, "audio") == 0 && !skips_audio_;
  const Track track = is_video ? Track::video : Track::audio;
  const Lock lock(mutex_);
  has_answered_ = true;
  if ((!is_video && !is_audio) || !RtpTrack::can_unpack(caps)) return false;
  if (chosen_.try_emplace(track, number).first->second != number) return false;
  setting_up_ = track;
  return true;
}

void RtspSource::note_request(GstRTSPMessage* request) {
  GstRTSPMethod method = GST_RTSP_INVALID;
  if (gst_rtsp_message_get_type(request) == GST_RTSP_MESSAGE_REQUEST)
    gst_rtsp_message_parse_request(request, &method, nullptr, nullptr);
  // rtspsrc sends these only after a response, so the camera is alive.
  if (method == GST_RTSP_DESCRIBE || method == GST_RTSP_PLAY) connection_.note_answer();
  if (method != GST_RTSP_PLAY) return;
  const Lock lock(mutex_);
  setting_up_.reset();
  if (!chosen_.contains(Track::video))
    connection_.give_up({State::broken, "It has no video track that GStreamer can unpack"});
}

/// The manager is an rtpbin. Its pads lead to a session for each track, after any SRTP decoder.
void RtspSource::tap(GstElement* manager, GstPad* pad) {
  const std::string name = GST_PAD_NAME(pad);
  const bool is_rtp = name.starts_with("recv_rtp_sink_");
  if (!is_rtp && !name.starts_with("recv_rtcp_sink_")) return;
  const auto number = unsigned(std::stoul(name.substr(name.rfind('_') + 1)));
  GstElement* found = nullptr;
  g_signal_emit_by_name(manager, "get-session", number, &found);
  const Ref session(found);
  const auto caps_for = [manager, number](unsigned type) {
    GstCaps* caps = nullptr;
    g_signal_emit_by_name(manager, "request-pt-map", number, type, &caps);
    return Ref(caps);
  };

  const Lock lock(mutex_);
  RtpTrack& track = tracks_
                        .try_emplace(number, connection_, setting_up_.value_or(Track::audio),
                                     transport_, caps_for)
                        .first->second;
  const Ref<GstPad> input = gst::pad_of(session, is_rtp ? "recv_rtp_sink" : "recv_rtcp_sink");
  gst_pad_add_probe(input.get(), GST_PAD_PROBE_TYPE_BUFFER, is_rtp ? divert_rtp : divert_rtcp,
                    &track, nullptr);
  if (is_rtp && setting_up_ == Track::video) {
    gst_pad_add_probe(input.get(), GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, notice_end, &connection_,
                      nullptr);
  }
}

CameraStatus RtspSource::describe_silence() const {
  const Lock lock(mutex_);
  if (!has_answered_)
    return {State::absent,
            fmt::format("It has not answered for {} s", connection_.settings.timeout_s)};
  CameraStatus silence = Source::describe_silence();
  if (transport_ == Transport::udp && connection_.progress().first_video_ns == no_time)
    silence.error += ". If a firewall or NAT is in the way, use the transport tcp";
  return silence;
}

bool RtspSource::audio_was_refused() const {
  const Lock lock(mutex_);
  return setting_up_ == Track::audio;
}

}  // namespace cudaring::camera
