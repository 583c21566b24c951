#include "regions/camera_ring.hpp"

#include <unistd.h>

#include <cerrno>

#include "base/region_ring.hpp"

namespace cudaring::regions {
namespace {

namespace fs = std::filesystem;

/// Long enough for a server to restart, so that the ring's consumers do not notice that.
constexpr Timeout camera_patience = std::chrono::seconds(5);

/// Bounds the history, and how far a lossless consumer may fall behind. It has room for some 3,000
/// regions in each frame at 30 frames a second.
uint64_t max_bytes_for(Timeout history) {
  constexpr uint64_t bytes_a_second = uint64_t{8} << 20;
  const uint64_t seconds = std::chrono::floor<std::chrono::seconds>(history).count();
  return std::min((seconds + 1) * bytes_a_second, limits::history_bytes);
}

/// An absolute path may be too long for a socket, where the relative one is not.
std::string as_address(const fs::path& path) {
  if (path.native().size() <= limits::address_bytes) return path;
  std::error_code unknown;
  const std::string relative = path.lexically_proximate(fs::current_path(unknown));
  return relative.size() <= limits::address_bytes ? relative : path.native();
}

/// A producer that was killed leaves its socket behind, so only a connection can tell.
bool has_producer(const os::Address& address) {
  const int error = address.connect(os::Socket::open());
  return error != ENOENT && error != ECONNREFUSED;
}

}  // namespace

CameraRing::CameraRing(const fs::path& camera, const fs::path& path,
                       const RegionProducerOptions& options, int64_t now_ns)
    : camera_(as_address(camera)),
      path_(path),
      packets_({.address = as_address(path),
                .history = options.history,
                .max_bytes = max_bytes_for(options.history),
                .permissions = permissions_,
                .on_event = options.on_event}),
      camera_seen_ns_(now_ns) {
  follow_permissions();
}

void CameraRing::publish(const FrameId& frame, Bytes metadata) {
  const std::pair size(frame.width, frame.height);
  const std::string new_caps = size == size_ ? "" : regions_caps(frame.width, frame.height);
  const FrameInfo info{.capture_time_ns = frame.capture_time_ns,
                       .present_time_ns = frame.capture_time_ns,
                       .caps = new_caps,
                       .metadata = metadata,
                       .origin = frame.origin};
  while (packets_.publish({}, true, info, Timeout(0)) == Status::timeout)
    packets_.drop_blocking_consumer("it fell too far behind, and a model waits for no consumer");
  size_ = size;
  has_published_ = true;
}

bool CameraRing::review(int64_t now_ns) {
  if (std::exchange(has_published_, false) || has_producer(camera_)) camera_seen_ns_ = now_ns;
  follow_permissions();
  return Timeout(now_ns - camera_seen_ns_) < camera_patience;
}

/// Gives the socket the camera's owner, group and mode, as far as this process may.
void CameraRing::follow_permissions() {
  struct stat camera{};
  struct stat own{};
  if (stat(camera_.path().c_str(), &camera) != 0 || lstat(path_.c_str(), &own) != 0 ||
      !S_ISSOCK(own.st_mode)) {
    return;
  }
  // Only root can change the owner, but any user can set one of their own groups.
  const bool is_done =
      own.st_gid == camera.st_gid && (own.st_uid == camera.st_uid || geteuid() != 0);
  const bool has_its_group = is_done || lchown(path_.c_str(), camera.st_uid, camera.st_gid) == 0 ||
                             lchown(path_.c_str(), own.st_uid, camera.st_gid) == 0;
  uint32_t mode = (camera.st_mode & ACCESSPERMS) | S_IRUSR | S_IWUSR;
  // Any other group gets no more than everybody does.
  if (!has_its_group) mode &= ~S_IRWXG | ((mode & S_IRWXO) << 3);
  if (std::exchange(permissions_, mode) != mode) packets_.set_access(mode, true);
}

}  // namespace cudaring::regions
