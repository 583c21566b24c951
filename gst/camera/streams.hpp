#pragma once

#include <atomic>
#include <functional>

#include "gst/camera/credentials.hpp"
#include "gst/camera/settings.hpp"
#include "gst/gobject/factories.hpp"

namespace cudaring::gst {

/// The elements that connect to a camera, and take what it sends apart into parsed streams.
class CameraStreams {
 public:
  /// Each is called from any thread.
  struct Handlers {
    std::function<void()> on_answer;               ///< The camera has described a stream.
    std::function<void(GstPad*)> on_stream;        ///< It has to link the pad, or drop its data.
    std::function<void(const Error&)> on_failure;  ///< Also for what `on_stream` throws.
  };

  CameraStreams(const CameraSource& source, Handlers handlers);
  CameraStreams(const CameraStreams&) = delete;
  CameraStreams& operator=(const CameraStreams&) = delete;

  /// The pipeline has to be stopped before this object goes.
  /// @throws Error if GStreamer lacks an element.
  void add_to(GstElement* pipeline);

  /// Lets a file be read. Call it once the pipeline's change of state has returned.
  void start_reading();

  /// False for a recording, which comes as fast as it is read.
  [[nodiscard]] bool is_live() const { return is_live_; }

 private:
  void set_up_source(GstElement* source);
  void hold_back(const Ref<GstElement>& typefind);
  bool wants_rtsp_stream(const GstCaps* caps) const;
  template <auto Add>
  void on_each_pad(const Ref<GstElement>& element);
  void unpack_if_rtp(GstPad* pad);
  void hand_over(GstPad* pad) const { handlers_.on_stream(pad); }

  const CameraLocation location_;
  const Transport transport_;
  const double timeout_s_;
  const Handlers handlers_;
  GstElement* pipeline_ = nullptr;
  Ref<GstPad> held_pad_;
  gulong holding_probe_ = 0;
  std::atomic<bool> is_live_ = false;
};

}  // namespace cudaring::gst
