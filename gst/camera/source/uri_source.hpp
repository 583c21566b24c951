#pragma once

#include "gst/camera/source/source.hpp"
#include "gst/camera/source/stream_taps.hpp"

namespace cudaring::camera {

/// Reads any URI but RTSP's: a file, HTTP, HLS, SRT, a USB camera.
///
///   source -- capsfilter -- parsebin -- multiqueue -- StreamTaps
class UriSource final : public Source {
 public:
  explicit UriSource(Connection& connection);
  ~UriSource() override;

  void start() override;
  [[nodiscard]] CameraStatus describe_silence() const override;

 private:
  template <auto Method>
  void on_each_pad(const Ref<GstElement>& element);
  void prepare(GstElement* element);
  void parse(GstPad* pad);
  void queue(GstPad* pad);
  void handle(GstMessage* message) override;
  [[nodiscard]] Pace pace_of(GstPad* pad) const;
  bool may_plug();
  void note_plugged();

  const Ref<GstElement> source_;
  const Ref<GstElement> queues_ = gst::make_element("multiqueue");
  StreamTaps taps_;
  std::atomic<bool> is_adaptive_ = false;

  // parsebin adds its elements on a streaming thread, and a concurrent state change of the pipeline
  // can deadlock or crash. These members keep the two apart.
  Mutex mutex_;
  ConditionVariable changed_;
  bool has_started_ GUARDED_BY(mutex_) = false;
  bool is_plugging_ GUARDED_BY(mutex_) = false;
  bool is_stopping_ GUARDED_BY(mutex_) = false;
};

}  // namespace cudaring::camera
