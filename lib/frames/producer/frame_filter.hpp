#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "cudaring/frame.hpp"
#include "link/shared.hpp"

namespace cudaring::frames {

/// Decides which of a producer's frames one consumer gets. Not thread-safe.
class FrameFilter {
 public:
  /// About seventy years. Times are clamped to this, so that their sums cannot overflow.
  static constexpr int64_t longest_ns = int64_t{1} << 61;

  /// What the decision depends on.
  struct Candidate {
    static Candidate of(const FrameInfo& info) {
      return {std::min(info.capture_time_ns >= 0 ? info.capture_time_ns : now_ns(), longest_ns),
              info.keyframe, std::min(info.stream_time_ns, longest_ns)};
    }

    /// The time by which `max_fps` spaces frames. A file's frames come as fast as they are read,
    /// and behind a relay their capture time says only when that was.
    [[nodiscard]] int64_t spacing_time_ns() const {
      return stream_time_ns >= 0 ? stream_time_ns : time_ns;
    }

    int64_t time_ns = 0;
    bool keyframe = true;
    int64_t stream_time_ns = no_time;
  };

  explicit FrameFilter(const link::Terms& terms)
      : interval_ns_(std::clamp<int64_t>(terms.least_interval_ns, 0, longest_ns)),
        keyframes_only_(terms.keyframes_only) {}

  /// For an on-demand producer, which may publish a picture late or twice. From now on a frame
  /// passes only if it is newer than `time_ns`, and than the last frame that passed.
  void pass_only_after(int64_t time_ns) { floor_ns_ = time_ns; }

  /// Call it once for each frame, in order.
  bool passes(const Candidate& frame) {
    if (floor_ns_ && frame.time_ns <= *floor_ns_) return false;
    if (keyframes_only_ && !frame.keyframe) return false;
    if (interval_ns_ > 0 && !is_due(frame.spacing_time_ns())) return false;
    if (floor_ns_) floor_ns_ = frame.time_ns;
    return true;
  }

 private:
  /// Frames are due on a fixed grid, so the rate is right even if it does not divide the source's.
  /// One may be a quarter of a frame early, or jitter would make the spacing uneven.
  bool is_due(int64_t time_ns) {
    const int64_t step_ns = time_ns - std::exchange(previous_ns_, time_ns);
    const bool starts_over = step_ns < 0 || time_ns - due_ns_ >= interval_ns_;
    if (!starts_over && time_ns + (std::min(step_ns, interval_ns_) / 4) < due_ns_) return false;
    due_ns_ = (starts_over ? time_ns : due_ns_) + interval_ns_;
    return true;
  }

  const int64_t interval_ns_;
  const bool keyframes_only_;
  std::optional<int64_t> floor_ns_;
  int64_t previous_ns_ = INT64_MAX;  // So that the first frame starts the grid.
  int64_t due_ns_ = 0;
};

}  // namespace cudaring::frames
