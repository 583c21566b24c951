// RegionProducer makes a ring for each camera that it is given a result for, and ends it again.
#include <map>

#include "base/mutex.hpp"
#include "base/region_ring.hpp"
#include "frames/entries.hpp"
#include "os/fork.hpp"
#include "os/task.hpp"
#include "regions/camera_ring.hpp"

namespace cudaring {
namespace {

namespace fs = std::filesystem;
using regions::CameraRing;

constexpr Timeout camera_review_period = std::chrono::seconds(1);

RegionProducerOptions checked(RegionProducerOptions options) {
  check_regions_name(options.name);
  if (options.history < Timeout(0)) fail(ErrorCode::invalid_argument, "history cannot be negative");
  if (!options.dir.empty()) options.dir = fs::absolute(options.dir);
  return options;
}

/// The packet's metadata. Throws if the frame or a region cannot be published.
std::vector<std::byte> metadata_for(const FrameId& frame, std::span<const Region> regions) try {
  if (frame.address.empty() || frame.capture_time_ns < 0 || frame.width == 0 || frame.height == 0)
    fail(ErrorCode::invalid_argument, "A FrameId needs an address, a capture time and a size");
  std::vector<std::byte> metadata = with_regions({}, regions);
  frames::check_limits({.metadata = metadata});
  return metadata;
} catch (const Error& error) {
  fail(error.code(), "For the frame from \"{}\": {}", frame.address, error.what());
}

}  // namespace

struct RegionProducer::Impl {
  /// By the camera's address. They are destroyed with the mutex unlocked, since that waits for
  /// `on_event`.
  using Rings = std::map<std::string, std::unique_ptr<CameraRing>>;

  explicit Impl(RegionProducerOptions options) : options_(checked(std::move(options))) {
    task_.start([this] { return take_turn(); });
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() { stop(); }

  /// Writing to many rings and waking their consumers takes longer than all the rest, so a batch's
  /// packets are left to the task. At most one call's packets wait.
  void publish(std::span<const FrameId> frames, std::span<std::vector<std::byte>> metadata) {
    fork.check_original("A region producer");
    const Lock lock(mutex_);
    if (is_closed_) fail(ErrorCode::closed, "The producer of \"{}\" is closed", options_.name);
    write_waiting();
    for (size_t i = 0; i < frames.size(); ++i) {
      keeping_error([&] {
        mutex_.assume_held();
        if (CameraRing* const ring = ring_of(frames[i].address))
          waiting_.push_back({ring, frames[i], std::move(metadata[i])});
      });
    }
    waiting_.size() > 1 ? task_.signal() : write_waiting();
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

  /// Takes the rings away, for the caller to end.
  Rings stop() {
    if (fork.is_copy()) return {};
    task_.finish();
    const Lock lock(mutex_);
    is_closed_ = true;
    never_throw([&] {
      mutex_.assume_held();
      write_waiting();
      if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
    });
    return std::exchange(rings_, {});
  }

  const os::ForkWitness fork;

 private:
  struct Result {
    CameraRing* ring;
    FrameId frame;
    std::vector<std::byte> metadata;
  };

  /// Keeps the first error for publish() to throw, so that it costs no other camera its result.
  void keeping_error(const auto& action) REQUIRES(mutex_) {
    try {
      action();
    } catch (const Error&) {
      if (!error_) error_ = std::current_exception();
    }
  }

  void write_waiting() REQUIRES(mutex_) {
    for (const Result& result : std::exchange(waiting_, {}))
      keeping_error([&] { result.ring->publish(result.frame, result.metadata); });
  }

  Deadline take_turn() {
    Lock lock(mutex_);
    write_waiting();
    if (rings_.empty()) return {};
    lock.unlock();
    if (next_review_.passed()) review();
    return next_review_;
  }

  /// Makes the ring if it has to. Null if the ring's place has gone along with the camera.
  CameraRing* ring_of(const std::string& address) REQUIRES(mutex_) {
    if (const auto found = rings_.find(address); found != rings_.end()) return found->second.get();
    const fs::path camera = fs::absolute(address);
    const fs::path folder = options_.dir.empty() ? camera.parent_path() : fs::path(options_.dir);
    const fs::path path = folder / (camera.filename().native() + "." + options_.name);
    // Whoever can name the camera by its absolute path will name its regions that way too.
    if (options_.dir.empty() && camera.native().size() <= limits::address_bytes)
      (void)os::Address(path);  // Throws if it is too long.
    // Leave a camera's folder to its server, which may not be allowed to write one that is made
    // here.
    std::error_code absent;
    if (options_.dir.empty() && !fs::exists(folder, absent) && !absent) return nullptr;

    for (const auto& [its_address, ring] : rings_) {
      if (ring->camera().filename() != camera.filename()) continue;
      if (fs::equivalent(ring->camera().parent_path(), camera.parent_path(), absent))
        return ring.get();
      if (!options_.dir.empty()) {
        fail(ErrorCode::address, "{} and {} would both have their regions at {}. Leave out dir",
             its_address, address, path.native());
      }
    }
    auto ring = std::make_unique<CameraRing>(camera, path, options_, now_ns());
    if (rings_.empty()) task_.signal();
    return rings_.emplace(address, std::move(ring)).first->second.get();
  }

  /// Ends the rings whose cameras have gone. It locks for one ring at a time, to let publish() in.
  void review() {
    next_review_ = Deadline(camera_review_period);
    for (std::string last; true;) {
      Rings::node_type ended;
      const Lock lock(mutex_);
      write_waiting();
      const auto next = rings_.upper_bound(last);
      if (next == rings_.end()) return;
      last = next->first;
      bool goes_on = true;
      never_throw([&] { goes_on = next->second->review(now_ns()); });
      if (!goes_on) ended = rings_.extract(next);
    }
  }

  const RegionProducerOptions options_;
  const os::Task task_{os::Pool::work};
  Deadline next_review_{Timeout(0)};  // For the task.
  Mutex mutex_;
  std::vector<Result> waiting_ GUARDED_BY(mutex_);
  std::exception_ptr error_ GUARDED_BY(mutex_);
  Rings rings_ GUARDED_BY(mutex_);
  bool is_closed_ GUARDED_BY(mutex_) = false;
};

RegionProducer::RegionProducer(RegionProducerOptions options)
    : impl_(std::make_unique<Impl>(std::move(options))) {}

RegionProducer::~RegionProducer() {
  if (impl_->fork.is_copy()) os::abandon(impl_);
}

void RegionProducer::publish(std::span<const FrameId> frames,
                             std::span<const std::vector<Region>> regions) {
  if (regions.size() != frames.size()) {
    fail(ErrorCode::invalid_argument,
         "There are {} lists of regions for {} frames. Give one list for each frame",
         regions.size(), frames.size());
  }
  std::vector<std::vector<std::byte>> metadata(frames.size());
  std::ranges::transform(frames, regions, metadata.begin(), metadata_for);
  impl_->publish(frames, metadata);
}

void RegionProducer::publish(const Batch& batch, std::span<const std::vector<Region>> regions) {
  publish(batch.sources().frames, regions);
}

void RegionProducer::publish(const Frame& frame, std::span<const Region> regions) {
  const FrameId id = frame.id();
  std::vector<std::byte> metadata = metadata_for(id, regions);
  impl_->publish({&id, 1}, {&metadata, 1});
}

void RegionProducer::close() noexcept {
  for (const auto& [address, ring] : impl_->stop()) ring->close();
}

void RegionProducer::abort(std::string_view reason) noexcept {
  for (const auto& [address, ring] : impl_->stop()) ring->abort(reason);
}

}  // namespace cudaring
