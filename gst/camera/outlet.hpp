#pragma once

#include "gst/camera/rings.hpp"

namespace cudaring::camera {

/// A source's handle to its camera's rings. A source can get stuck, as on a dead mount, and outlive
/// its camera. After close(), every call does nothing. Thread-safe.
class Outlet {
 public:
  explicit Outlet(CameraRings& rings) : rings_(&rings) {}

  /// Waits for the call in progress, which is always brief.
  void close() {
    const Lock lock(mutex_);
    rings_ = nullptr;
  }

  // These forward to CameraRings.

  void publish(Track track, MediaPacket packet) {
    call(&CameraRings::publish, track, std::move(packet));
  }
  void announce_picture() { call(&CameraRings::announce_picture); }
  void end_pictures() { call(&CameraRings::end_pictures); }
  void count_faults(uint64_t mended_times, uint64_t discarded) {
    if (mended_times + discarded > 0) call(&CameraRings::count_faults, mended_times, discarded);
  }
  void report(const CameraStatus& status) { call(&CameraRings::report_source, status); }
  void warn(const std::string& text) { call(&CameraRings::warn, text); }
  void fail(const Error& error) { call(&CameraRings::fail, error); }
  [[nodiscard]] TrackTimes last_times() { return call(&CameraRings::last_times); }

 private:
  template <class Method, class... Arguments>
  std::invoke_result_t<Method, CameraRings*, Arguments...> call(Method method,
                                                                Arguments&&... arguments) {
    const Lock lock(mutex_);
    if (!rings_) return std::invoke_result_t<Method, CameraRings*, Arguments...>();
    return (rings_->*method)(std::forward<Arguments>(arguments)...);
  }

  Mutex mutex_;
  CameraRings* rings_ GUARDED_BY(mutex_);
};

}  // namespace cudaring::camera
