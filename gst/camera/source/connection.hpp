#pragma once

#include "gst/camera/ingest/ingest.hpp"
#include "gst/camera/source/location.hpp"
#include "gst/camera/source/receiving_threads.hpp"

namespace cudaring::camera {

/// One attempt to read a camera, or one pass through a file. A Source's threads add samples, and
/// the Connector watches the progress. Thread-safe.
class Connection {
 public:
  struct Progress {
    std::optional<CameraStatus> failure;
    bool has_ended = false;
    bool is_recording = false;
    int64_t heard_ns = 0;  ///< When the camera last answered, or sent video.
    int64_t first_video_ns = no_time;
    int64_t picture_ns = no_time;          ///< When it last sent a picture that can be decoded.
    Pacer::Seam end;                       ///< Where a recording's pictures so far end.
    std::optional<int64_t> audio_lead_ns;  ///< As Pacer::audio_lead_ns().
  };

  /// @param start See Ingest.
  /// @param on_news Is called on a failure, and at the end.
  Connection(const ConnectionSettings& given, Outlet& outlet, Pacer::Seam start,
             std::function<void()> on_news);

  // For the source. None of them throws.

  void add(Track track, Sample sample, Pace pace) noexcept;
  void note_answer() { heard_ns_ = now_ns(); }
  void note_video();
  void announce_picture() { outlet_.announce_picture(); }
  void end();
  /// Fails the connection. Only the first failure is kept, since it causes any others.
  void give_up(CameraStatus failure);
  /// Warns, once, that the audio has failed. The video continues.
  void give_up_audio(const std::string& error);

  /// Runs a GStreamer callback, and fails the connection if it throws.
  void guard(const auto& action) noexcept try { action(); } catch (const std::exception& error) {
    never_throw([&] { give_up({State::broken, error.what()}); });
  }

  // For the Connector.

  [[nodiscard]] Progress progress() const;

  /// Accepts no more samples, and wakes the threads that wait.
  void close();

  const ConnectionSettings& settings;
  const Location location;
  ReceivingThreads threads;

 private:
  Outlet& outlet_;
  Ingest ingest_;
  const std::function<void()> on_news_;
  std::atomic<int64_t> heard_ns_ = now_ns();
  std::atomic<int64_t> first_video_ns_ = no_time;
  std::atomic<bool> is_recording_ = false;
  std::atomic<bool> has_warned_ = false;

  mutable Mutex mutex_;
  std::optional<CameraStatus> failure_ GUARDED_BY(mutex_);
  bool has_ended_ GUARDED_BY(mutex_) = false;
};

}  // namespace cudaring::camera
