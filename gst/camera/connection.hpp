#pragma once

#include <functional>
#include <optional>

#include "base/mutex.hpp"
#include "gst/camera/streams.hpp"

namespace cudaring::gst {

/// One attempt to read a camera, or one pass through a file:
///
///   CameraStreams --+-- parser -- tee --+-- the video sink
///                   |                   +-- decoder -- the pictures' sink
///                   +-- the audio sink
///
/// All but the sinks are in a pipeline of its own, whose errors and EOS go no further than here.
class CameraConnection {
 public:
  struct Progress {
    std::optional<Trouble> trouble;
    bool ended = false;            ///< The last picture has been published.
    bool is_loading = false;       ///< The decoder is being loaded, which can take seconds.
    int64_t data_ns = now_ns();    ///< When the camera last sent something.
    int64_t video_ns = no_time;    ///< When its video began.
    int64_t picture_ns = no_time;  ///< When the last picture was decoded.
    int64_t end_ns = 0;            ///< The running time at which the video so far ends.
  };

  /// @param camera Is in PLAYING, and lends its clock.
  /// @param start_ns The running time before which a file does not start.
  /// @param on_news Is called from any thread, on trouble, the first picture and the end.
  CameraConnection(GstElement* camera, CameraSinks sinks, const CameraSource& source,
                   int64_t start_ns, std::function<void()> on_news);
  CameraConnection(const CameraConnection&) = delete;
  CameraConnection& operator=(const CameraConnection&) = delete;
  ~CameraConnection();

  [[nodiscard]] Progress progress() const;

  /// Whether the decoder is at work on a packet just now.
  [[nodiscard]] bool is_decoding() const;

  /// False for a recording, which is played at its own rate.
  [[nodiscard]] bool is_live() const { return streams_.is_live(); }

 private:
  void start(GstElement* camera);
  void add_stream(GstPad* pad);
  GstPadProbeReturn await_video(GstPad* pad, GstPadProbeInfo* info);
  [[nodiscard]] Ref<GstElement> make_pacer() const;
  void add_video(GstPad* pad, const GstCaps* caps) REQUIRES(building_);
  void feed(const Ref<GstPad>& pad, const Ref<GstElement>& sink);
  static void play(GstPad* pad, const Elements& chain);

  GstPadProbeReturn check_video(GstPad* pad, GstPadProbeInfo* info);
  GstPadProbeReturn check_output(GstPad* pad, GstPadProbeInfo* info);
  void handle(GstMessage* message);
  void note_data();
  void set_loading(bool is_loading);
  void give_up(std::string_view state, const std::string& error);

  const CameraSinks sinks_;
  const std::function<void()> on_news_;
  CameraStreams streams_;
  const Ref<GstElement> pipeline_;

  mutable Mutex building_;  // Taken before `mutex_`.
  bool closing_ GUARDED_BY(building_) = false;
  bool has_video_ GUARDED_BY(building_) = false;
  bool has_audio_ GUARDED_BY(building_) = false;
  int64_t start_ns_ GUARDED_BY(building_);
  Ref<GstElement> decoder_ GUARDED_BY(building_);

  // For the video's thread.
  bool needs_keyframe_ = true;
  GstClockTime resumed_at_ = 0;

  mutable Mutex mutex_;
  Progress progress_ GUARDED_BY(mutex_);
};

}  // namespace cudaring::gst
