// Which regions belong on which frame. cudaringregions and the page both go by this.
#pragma once

#include <map>
#include <vector>

#include "base/region_ring.hpp"

namespace cudaring {

/// The recent results of one model for one camera. It reads no clock. Not thread-safe.
class RegionTimeline {
 public:
  static constexpr Timeout default_hold = std::chrono::seconds(1);

  /// Identifies a frame. The origin is optional, and finds the frame's result even if a relay has
  /// given the frame another capture time.
  struct Key {
    int64_t capture_time_ns = 0;
    Origin origin;
  };

  /// @param hold How long a result also stands for later frames that have none of their own.
  explicit RegionTimeline(Timeout hold = default_hold) : hold_(hold) {}

  /// Replaces any result with the same capture time. If it is full, the oldest results go.
  void add(RegionResult result);

  [[nodiscard]] bool is_full() const;

  /// Whether there is no point in waiting for more results: the frame's own has come, or the model
  /// has passed the frame over.
  [[nodiscard]] bool is_settled(const Key& frame) const;

  /// The frame's own regions, or else the last before it within `hold`. Those with a track id are
  /// then moved in a line towards their place in the next result. All are scaled to that size.
  [[nodiscard]] std::vector<Region> regions_of(const Key& frame, uint32_t width,
                                               uint32_t height) const;

  /// Frees the results that no frame from this capture time on can need.
  void forget_before(int64_t capture_time_ns);

 private:
  [[nodiscard]] const RegionResult* own_result(const Key& frame) const;
  void drop_oldest();

  Timeout hold_;
  std::map<int64_t, RegionResult> results_;  // By capture time.
  size_t bytes_ = 0;
  std::optional<Key> last_added_;
  int64_t disorder_ns_ = 0;  // The furthest that a result has been behind the one before it.
};

}  // namespace cudaring
