#pragma once

#include "gst/camera/source/connection.hpp"
#include "gst/camera/source/tls.hpp"

namespace cudaring::camera {

/// The GStreamer pipeline that reads a camera for one Connection. Its errors go no further.
class Source {
 public:
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  /// A subclass calls stop() first, since the pipeline's threads use its members.
  virtual ~Source() = default;

  virtual void start();

  /// Why it has sent no video for the timeout.
  [[nodiscard]] virtual CameraStatus describe_silence() const;

  /// Whether it has failed only because the camera refused the audio.
  [[nodiscard]] virtual bool audio_was_refused() const { return false; }

 protected:
  explicit Source(Connection& connection);

  /// Makes GStreamer's source for the URI, with its credentials and its trust.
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
