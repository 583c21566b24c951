#pragma once

#include <memory>

#include "base/mutex.hpp"
#include "cudaring/fields.hpp"
#include "gst/camera/hooks.hpp"

namespace cudaring::camera {

class CameraRings;
class Connector;

/// Keeps a camera connected, and shares its frames, video and audio. It implements `cudaringcamera`
/// and each camera of `cudaring serve`. Only stats() is thread-safe.
///
///   Connector -- a Source and an Ingest for each connection -- CameraRings
class CUDARING_API Camera {
 public:
  /// Opens the rings.
  /// @throws Error If a setting is wrong, an address is taken, or the GPU cannot be used.
  Camera(const Settings& settings, const Hooks& hooks);
  Camera(const Camera&) = delete;
  Camera& operator=(const Camera&) = delete;
  /// Waits a few seconds for the source to disconnect. A stuck source's thread is abandoned.
  ~Camera();

  [[nodiscard]] const Settings& settings() const { return settings_; }

  // None of these waits for the source.

  void connect();
  void disconnect();

  /// Throws what change() would, and changes nothing.
  void check_change(const Settings& settings) const;

  /// Applies any setting but the address. The rings, their history and their consumers are kept.
  void change(const Settings& settings);

  /// Disconnects, and closes the rings permanently.
  void close();

  /// The frame ring's statistics.
  [[nodiscard]] ProducerStats stats() const;

 private:
  [[nodiscard]] Ref<GstCudaContext> context_for(const Settings& settings) const;
  void retire_connector();

  const Hooks hooks_;
  Settings settings_;
  const std::unique_ptr<CameraRings> rings_;
  std::unique_ptr<Connector> connector_;
  std::vector<std::unique_ptr<Connector>> retired_;  // They may still be disconnecting.
  bool is_closed_ = false;
};

}  // namespace cudaring::camera
