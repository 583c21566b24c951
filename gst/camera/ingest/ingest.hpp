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
  unknown,    ///< A stream of unknown length. Treated as live, unless it runs far ahead.
};

/// Validates and timestamps one connection's samples, so later stages can trust them. It publishes
/// on the source's own threads, and never waits for downstream.
///
///   video -- PictureChecker --+
///                             +-- Pacer, for a recording -- Timeline -- Outlet
///   audio --------------------+
class Ingest {
 public:
  /// @param start When a recording starts, so that it continues from its previous pass.
  Ingest(Outlet& outlet, Pacer::Seam start);

  /// One thread per track may call this.
  /// @throws Error If a picture is over a limit, or its ring cannot take it.
  void add(Track track, Sample sample, Pace pace);

  /// Stops publishing, and wakes the threads that wait in the Pacer.
  void stop();

  [[nodiscard]] const Pacer& pacer() const { return pacer_; }

  /// When the last picture passed the PictureChecker, or no_time.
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
