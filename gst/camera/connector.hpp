#pragma once

#include <memory>
#include <thread>

#include "gst/camera/rings.hpp"

namespace cudaring::camera {

/// A thread that keeps one source connected: it notices silence, tries again after any failure, and
/// plays a file in a loop.
class Connector {
 public:
  /// @param previous Is given a moment to disconnect first, since cameras limit their clients.
  Connector(const ConnectionSettings& settings, CameraRings& rings, const Connector* previous);
  Connector(const Connector&) = delete;
  Connector& operator=(const Connector&) = delete;
  /// Stops, and leaves the thread behind unless it has ended.
  ~Connector();

  /// From its return on, the rings hear nothing more of this source.
  void stop();

  /// After stop(). False if the source has not let go by then.
  [[nodiscard]] bool wait_until_ended(Deadline deadline) const;

 private:
  class Loop;
  const std::shared_ptr<Loop> loop_;  // The thread has a share, since it may outlive this object.
  std::thread thread_;
};

}  // namespace cudaring::camera
