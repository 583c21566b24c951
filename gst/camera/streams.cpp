#include "gst/camera/streams.hpp"

#include <gst/base/gstbasesrc.h>

namespace cudaring::gst {
namespace {

/// How long a lost UDP packet is waited for. Packets that come in order are not held up.
constexpr guint reorder_ms = 200;

CameraStreams& streams_at(gpointer self) {
  return *static_cast<CameraStreams*>(self);
}

CameraLocation location_with_password(const CameraSource& source) {
  CameraLocation location = parse_location(source.uri);
  if (!source.password.empty()) location.password = source.password;
  return location;
}

}  // namespace

CameraStreams::CameraStreams(const CameraSource& source, Handlers handlers)
    : location_(location_with_password(source)),
      transport_(source.transport),
      timeout_s_(source.timeout_s),
      handlers_(std::move(handlers)) {}

void CameraStreams::add_to(GstElement* pipeline) {
  pipeline_ = pipeline;
  // When urisourcebin parses several RTSP streams itself, it leaks their descriptions.
  const gboolean parses = !location_.uri.starts_with("rtsp");
  const Ref<GstElement> bin = make_element("urisourcebin");
  g_object_set(bin.get(), "uri", location_.uri.c_str(), "parse-streams", parses, "use-buffering",
               FALSE, nullptr);
  const auto on_source = +[](GstElement*, GstElement* source, gpointer self) {
    streams_at(self).set_up_source(source);
  };
  g_signal_connect(bin.get(), "source-setup", G_CALLBACK(on_source), this);
  on_each_pad<&CameraStreams::unpack_if_rtp>(bin);
  add_chain(pipeline, {bin});
}

template <auto Add>
void CameraStreams::on_each_pad(const Ref<GstElement>& element) {
  const auto on_pad = +[](GstElement*, GstPad* pad, gpointer data) {
    CameraStreams& self = streams_at(data);
    self.handlers_.on_answer();
    try {
      (self.*Add)(pad);
    } catch (const Error& error) {
      self.handlers_.on_failure(error);
    }
  };
  g_signal_connect(element.get(), "pad-added", G_CALLBACK(on_pad), this);
}

void CameraStreams::set_up_source(GstElement* source) {
  if (!location_.user.empty() && has_property(source, "user-pw")) {
    g_object_set(source, "user-id", location_.user.c_str(), "user-pw", location_.password.c_str(),
                 nullptr);
  }
  const bool is_rtsp = g_str_equal(GST_OBJECT_NAME(gst_element_get_factory(source)), "rtspsrc");
  if (is_rtsp) {
    g_object_set(source, "latency", reorder_ms, "add-reference-timestamp-meta", TRUE, nullptr);
    // rtspsrc cannot be stopped within a packet, and by default waits 20 s for the rest of one. It
    // gives up just after the camera has counted as silent.
    g_object_set(source, "tcp-timeout", guint64((timeout_s_ + 0.5) * G_USEC_PER_SEC), nullptr);
    // Schemes such as rtspu:// name the transport themselves.
    if (location_.uri.starts_with("rtsp://"))
      gst_util_set_object_arg(G_OBJECT(source), "protocols",
                              transport_ == Transport::tcp ? "tcp" : "udp");
    const auto on_stream = +[](GstElement*, guint, GstCaps* caps, gpointer self) -> gboolean {
      return streams_at(self).wants_rtsp_stream(caps);
    };
    g_signal_connect(source, "select-stream", G_CALLBACK(on_stream), this);
  }
  is_live_ =
      is_rtsp || (GST_IS_BASE_SRC(source) && gst_base_src_is_live(GST_BASE_SRC_CAST(source)));
  const auto on_link = +[](GstPad*, GstPad* peer, gpointer self) {
    if (const Ref typefind{gst_pad_get_parent_element(peer)}) streams_at(self).hold_back(typefind);
  };
  if (const Ref pad{gst_element_get_static_pad(source, "src")})
    g_signal_connect(pad.get(), "linked", G_CALLBACK(on_link), this);
}

/// Stops typefind's thread at its first event. Once it knows a file's type, that thread adds a
/// parser to urisourcebin and starts it. If the thread that starts the pipeline gets to that parser
/// first, each waits for the other for good.
void CameraStreams::hold_back(const Ref<GstElement>& typefind) {
  held_pad_ = pad_of(typefind, "src");
  if (!held_pad_) return;  // A source that knows its type is followed by something else.
  holding_probe_ = gst_pad_add_probe(held_pad_.get(), GST_PAD_PROBE_TYPE_BLOCK_DOWNSTREAM, nullptr,
                                     nullptr, nullptr);
}

void CameraStreams::start_reading() {
  if (held_pad_) gst_pad_remove_probe(held_pad_.get(), holding_probe_);
}

/// A stream that nothing can unpack, such as a maker's own, would fail all the others.
bool CameraStreams::wants_rtsp_stream(const GstCaps* caps) const {
  handlers_.on_answer();
  const Ref rtp(gst_caps_copy(caps));
  GstStructure* const fields = gst_caps_get_structure(rtp.get(), 0);
  gst_structure_set_name(fields, "application/x-rtp");
  const char* const media = gst_structure_get_string(fields, "media");
  return (g_strcmp0(media, "video") == 0 || g_strcmp0(media, "audio") == 0) &&
         !factories_for(GST_ELEMENT_FACTORY_TYPE_DEPAYLOADER, rtp.get()).empty();
}

void CameraStreams::unpack_if_rtp(GstPad* pad) {
  if (media_type_on(pad) != "application/x-rtp") return hand_over(pad);
  const Ref<GstElement> parser = make_element("parsebin");
  on_each_pad<&CameraStreams::hand_over>(parser);  // What it cannot unpack is still RTP.
  add_chain(pipeline_, {parser});
  gst_element_sync_state_with_parent(parser.get());
  gst_pad_link_full(pad, pad_of(parser, "sink").get(), GST_PAD_LINK_CHECK_NOTHING);
}

}  // namespace cudaring::gst
