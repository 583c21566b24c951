#pragma once

#include "gst/camera/source/connection.hpp"
#include "gst/camera/source/tls.hpp"

namespace cudaring::camera {

/// The GStreamer pipeline that reads a camera for one Connection. An error ends only the
/// connection.
class Source {
 public:
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  /// A subclass's destructor calls stop() first, since the pipeline's threads use its members.
  virtual ~Source() = default;

  virtual void start();

  /// The status to report when no video has arrived within the timeout.
  [[nodiscard]] virtual CameraStatus describe_silence() const;

  /// Whether it has failed only because the camera refused the audio.
  [[nodiscard]] virtual bool audio_was_refused() const { return false; }

 protected:
  explicit Source(Connection& connection);

  /// Adds GStreamer's source element for the URI, with the credentials and the TLS settings.
  [[nodiscard]] Ref<GstElement> add_source_element();
  void trust_certificates(GstElement* element);
  virtual void handle(GstMessage* message);
  void stop();

  Connection& connection_;
  const Ref<GstElement> pipeline_ = gst::make_element("pipeline");

 private:
  gboolean judge(GTlsCertificate* certificate, GTlsCertificateFlags errors) noexcept;

  const TlsTrust trust_;
};

/// @throws Error If GStreamer lacks an element.
std::unique_ptr<Source> make_source(Connection& connection, bool skips_audio);

}  // namespace cudaring::camera
