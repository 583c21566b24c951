#pragma once

#include <atomic>

#include "gst/camera/ingest/pacer.hpp"
#include "gst/camera/ingest/picture_checker.hpp"
#include "gst/camera/ingest/timeline.hpp"
#include "gst/camera/outlet.hpp"

namespace cudaring::camera {

/// How quickly a source gives its packets.
enum class Pace : uint8_t {
  live,       ///< As they are captured.
  recording,  ///< As fast as they are read.
  unknown,    ///< A stream of no known length. It is taken to be live, unless it runs far ahead.
};

/// The one stage that distrusts the camera. It checks and times one connection's samples, and
/// publishes them on the source's own threads. It waits for nothing downstream.
///
///   video -- PictureChecker --+
///                             +-- Pacer, for a recording -- Timeline -- Outlet
///   audio --------------------+
class Ingest {
 public:
  /// @param start_ns When a recording starts, so that it follows on from its last pass.
  Ingest(Outlet& outlet, int64_t start_ns);

  /// For one thread a track.
  /// @throws Error If a picture is over a limit, or its ring cannot take it.
  void add(Track track, Sample sample, Pace pace);

  /// Publishes nothing more, and ends the waits of a recording's threads.
  void stop();

  [[nodiscard]] const Pacer& pacer() const { return pacer_; }

  /// When the last picture was let through, or no_time.
  [[nodiscard]] int64_t last_picture_ns() const { return last_picture_ns_; }

 private:
  Outlet& outlet_;
  const TrackTimes floors_;
  PictureChecker checker_;
  Pacer pacer_;
  std::atomic<int64_t> last_picture_ns_ = no_time;

  Mutex mutex_;
  Timeline timeline_ GUARDED_BY(mutex_);
  bool is_stopped_ GUARDED_BY(mutex_) = false;
};

}  // namespace cudaring::camera
