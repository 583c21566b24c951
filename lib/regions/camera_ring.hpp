#pragma once

#include <sys/stat.h>

#include <optional>

#include "cudaring/packets.hpp"
#include "cudaring/regions.hpp"
#include "os/address.hpp"

namespace cudaring::regions {

/// The ring with one camera's regions. Whoever may read the camera may read it. The caller passes
/// in the time. Not thread-safe.
class CameraRing {
 public:
  /// Starts to listen. Both paths are absolute.
  CameraRing(const std::filesystem::path& camera, const std::filesystem::path& path,
             const RegionProducerOptions& options, int64_t now_ns);

  [[nodiscard]] const std::filesystem::path& camera() const { return camera_.path(); }

  /// Never waits: a lossless consumer that is too far behind is dropped.
  void publish(const FrameId& frame, Bytes metadata);

  /// Looks at the camera's socket, and follows its permissions. Call it about once a second.
  /// @return False once the camera has been gone for long enough that the ring should end.
  [[nodiscard]] bool review(int64_t now_ns);

  void close() noexcept { packets_.close(); }
  void abort(std::string_view reason) noexcept { packets_.abort(reason); }

 private:
  void follow_permissions();

  const os::Address camera_;
  const std::filesystem::path path_;
  uint32_t permissions_ = CUDARING_DEFAULT_PERMISSIONS;
  PacketProducer packets_;
  std::pair<uint32_t, uint32_t> size_;  // Of the last frame.
  bool has_published_ = false;          // Since the last review.
  int64_t camera_seen_ns_;
};

}  // namespace cudaring::regions
