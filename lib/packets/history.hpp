#pragma once

#include <deque>
#include <optional>

#include "packets/shared.hpp"

namespace cudaring::packets {

/// Decides which part of the log is kept, and where a consumer starts. The caller passes in the
/// time. Not thread-safe.
///
///      reach      floor        resume                                 end
///   -----|----------K------------K------------K------------K-----------|
///                                |<------------ the history ---------->|
///
/// The part before the history is kept for consumers that are still reading it: back to the
/// previous keyframe, plus another second or two.
class History {
 public:
  /// Identifies a record in the log.
  struct Place {
    Position position = 0;
    uint64_t sequence = 1;
    int64_t time_ns = 0;
  };

  History(Timeout length, uint64_t max_bytes) : length_ns_(length.count()), max_bytes_(max_bytes) {}

  /// The new bounds apply from the next record on.
  void set_bounds(Timeout length, uint64_t max_bytes) {
    length_ns_ = length.count();
    max_bytes_ = max_bytes;
  }
  [[nodiscard]] uint64_t max_bytes() const { return max_bytes_; }

  /// Takes note of a new record of that size, which starts at end().
  void add(size_t bytes, bool keyframe, int64_t time_ns, int64_t now_ns);

  /// The stream's present time: that of its newest packet, plus that packet's age. no_time before
  /// the first.
  [[nodiscard]] int64_t stream_time_ns(int64_t now_ns) const;

  /// The last keyframe up to that time, or else the oldest, or else the next packet.
  [[nodiscard]] Place start_at(int64_t time_ns) const;
  [[nodiscard]] int64_t oldest_ns() const {
    return keyframes_.empty() ? no_time : oldest().time_ns;
  }

  [[nodiscard]] Position end() const { return next_.position; }
  [[nodiscard]] uint64_t last_sequence() const { return next_.sequence - 1; }
  [[nodiscard]] Position resume() const { return oldest().position; }
  [[nodiscard]] Position reach() const { return reach_; }

  [[nodiscard]] size_t keyframes() const { return keyframes_.size(); }
  [[nodiscard]] int64_t span_ns() const { return next_.time_ns - oldest().time_ns; }
  [[nodiscard]] uint64_t overflows() const { return overflows_; }
  [[nodiscard]] int64_t last_added_ns() const { return last_added_ns_; }

  /// Whether no keyframe is kept, and the last was so long ago that another is not expected soon.
  [[nodiscard]] bool lacks_keyframes() const;

 private:
  [[nodiscard]] const Place& oldest() const {
    return keyframes_.empty() ? next_ : keyframes_.front();
  }
  void trim(Position newest);
  void move_reach(int64_t now_ns);

  int64_t length_ns_;
  uint64_t max_bytes_;
  std::deque<Place> keyframes_;
  Place next_;  // Its time is the latest of any packet.
  std::optional<Place> last_keyframe_;
  Place first_;
  int64_t last_added_ns_ = no_time;
  uint64_t overflows_ = 0;

  Position floor_ = 0;
  Position reach_ = 0;
  Position sampled_floor_ = 0;
  int64_t sampled_ns_ = 0;
};

}  // namespace cudaring::packets
