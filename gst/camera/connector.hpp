#pragma once

#include <memory>
#include <thread>

#include "gst/camera/rings.hpp"

namespace cudaring::camera {

/// A thread that keeps one source connected: it detects timeouts, retries after any failure, and
/// loops a file.
class Connector {
 public:
  /// @param previous Is given a moment to disconnect first, since cameras limit their clients.
  Connector(const ConnectionSettings& settings, CameraRings& rings, const Connector* previous);
  Connector(const Connector&) = delete;
  Connector& operator=(const Connector&) = delete;
  /// Stops, and detaches the thread if it is still running.
  ~Connector();

  /// Once this returns, the source makes no more calls to the rings.
  void stop();

  /// Call after stop(). False if the thread is still running at the deadline.
  [[nodiscard]] bool wait_until_ended(Deadline deadline) const;

 private:
  class Loop;
  const std::shared_ptr<Loop> loop_;  // Shared with the thread, which may outlive this object.
  std::thread thread_;
};

}  // namespace cudaring::camera
