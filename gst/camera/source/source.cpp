#include "gst/camera/source/source.hpp"

#include "gst/camera/source/rtsp_source.hpp"
#include "gst/camera/source/uri_source.hpp"
#include "gst/gobject/messages.hpp"

namespace cudaring::camera {
namespace {

/// Whether this is the message that a streaming thread posts, on that thread, as it starts.
/// rtspsrc's own thread posts none, so Connection::add() adds that one.
bool announces_its_thread(GstMessage* message) {
  if (GST_MESSAGE_TYPE(message) != GST_MESSAGE_STREAM_STATUS) return false;
  GstStreamStatusType type{};
  gst_message_parse_stream_status(message, &type, nullptr);
  return type == GST_STREAM_STATUS_TYPE_ENTER;
}

}  // namespace

std::unique_ptr<Source> make_source(Connection& connection, bool skips_audio) {
  if (connection.location.scheme.starts_with("rtsp"))
    return std::make_unique<RtspSource>(connection, skips_audio);
  return std::make_unique<UriSource>(connection);
}

Source::Source(Connection& connection)
    : connection_(connection),
      trust_(connection.settings.tls_ca_file, connection.settings.tls_fingerprint) {}

Ref<GstElement> Source::add_source_element() {
  const Location& location = connection_.location;
  g_autoptr(GError) error = nullptr;
  GstElement* const made =
      gst_element_make_from_uri(GST_URI_SRC, location.uri.c_str(), nullptr, &error);
  if (!made) fail(ErrorCode::invalid_argument, "{}", error ? error->message : "It has no source");
  Ref source(GST_ELEMENT_CAST(gst_object_ref_sink(made)));
  if (!location.user.empty() && gst::has_property(made, "user-pw"))
    g_object_set(made, "user-id", location.user.c_str(), "user-pw", location.password.c_str(),
                 nullptr);
  trust_certificates(made);
  gst::add_chain(pipeline_.get(), {source});
  return source;
}

/// Both rtspsrc and souphttpsrc ask about a certificate that the system does not trust.
void Source::trust_certificates(GstElement* element) {
  const guint signal = g_signal_lookup("accept-certificate", G_OBJECT_TYPE(element));
  if (signal == 0) return;
  const auto for_http = +[](GstElement*, GTlsCertificate* certificate, GTlsCertificateFlags errors,
                            Source* self) { return self->judge(certificate, errors); };
  const auto for_rtsp =
      +[](GstElement*, GTlsConnection*, GTlsCertificate* certificate, GTlsCertificateFlags errors,
          Source* self) { return self->judge(certificate, errors); };
  GSignalQuery query;
  g_signal_query(signal, &query);
  g_signal_connect(element, "accept-certificate",
                   query.n_params == 2 ? G_CALLBACK(for_http) : G_CALLBACK(for_rtsp), this);
}

gboolean Source::judge(GTlsCertificate* certificate, GTlsCertificateFlags errors) noexcept {
  bool is_trusted = false;
  connection_.guard([&] {
    const auto objection = trust_.objection_to(certificate, errors, connection_.location.host);
    if (objection) connection_.give_up({State::refused, *objection});
    is_trusted = !objection;
  });
  return is_trusted;
}

void Source::start() {
  gst::on_messages(pipeline_.get(),
                   [this](GstMessage* message) { connection_.guard([&] { handle(message); }); });
  if (gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING) == GST_STATE_CHANGE_FAILURE)
    connection_.give_up({State::broken, "Its source does not start"});
}

void Source::stop() {
  gst_element_set_state(pipeline_.get(), GST_STATE_NULL);
  gst_bus_set_sync_handler(GST_ELEMENT_BUS(pipeline_.get()), nullptr, nullptr, nullptr);
}

void Source::handle(GstMessage* message) {
  if (announces_its_thread(message)) connection_.threads.add_caller();
  if (GST_MESSAGE_TYPE(message) != GST_MESSAGE_ERROR) return;
  const gst::Complaint complaint(message);
  if (complaint.domain != GST_RESOURCE_ERROR)
    return connection_.give_up({State::broken, complaint.text});
  if (complaint.code != GST_RESOURCE_ERROR_NOT_AUTHORIZED)
    return connection_.give_up({State::absent, complaint.text});
  connection_.give_up(
      {State::refused, connection_.location.user.empty()
                           ? "It wants a user and a password. Put the user in the URI"
                           : "It does not take that user and password, or wants a form of Digest "
                             "that GStreamer lacks"});
}

CameraStatus Source::describe_silence() const {
  return {State::silent,
          fmt::format("It has sent no video for {} s", connection_.settings.timeout_s)};
}

}  // namespace cudaring::camera
