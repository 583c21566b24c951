#pragma once

#include <deque>
#include <vector>

#include "gst/camera/packet.hpp"

namespace cudaring::camera {

/// The decoder's input queue, and what to skip when the decoder cannot keep up. The caller passes
/// the time in. Not thread-safe.
class Backlog {
 public:
  struct Entry {
    MediaPacket packet;  ///< With no buffer, it marks the end of a connection.
    int64_t queued_ns = 0;
  };

  void push(MediaPacket packet, int64_t now_ns);
  [[nodiscard]] bool empty() const { return entries_.empty(); }

  /// Skips to the newest keyframe if the decoder is more than `limit` behind. If it is then still
  /// over a second past the limit, drops everything until the next keyframe arrives.
  /// @return Whether any packet was skipped.
  bool shed(Timeout limit, int64_t now_ns);

  /// Returns whether any packet was skipped. Does nothing if no keyframe is queued.
  bool skip_to_newest_keyframe();

  /// How long the oldest packet has waited, minus the delay that excuse() has discounted.
  [[nodiscard]] Timeout delay(int64_t now_ns) const;

  /// The queue must not be empty.
  MediaPacket pop();

  /// Discounts the current delay, which is not overload: the decoder was starting, or a consumer
  /// blocked it. The discount shrinks over time, so the decoder has to catch up.
  void excuse(int64_t now_ns);

  /// For a new decoder: skips to the newest queued keyframe, or else to the next one that arrives.
  void restart();

  /// Replaces the queue with `packets`, which are none or start with a keyframe. What was queued
  /// does not count as skipped.
  void replace(std::vector<MediaPacket> packets, int64_t now_ns);

  /// How many pictures have been skipped since the last call.
  [[nodiscard]] uint64_t take_skipped() { return std::exchange(skipped_, 0); }

 private:
  [[nodiscard]] size_t newest_keyframe() const;
  [[nodiscard]] int64_t age_ns(int64_t now_ns) const;
  void skip(size_t count);

  std::deque<Entry> entries_;
  size_t bytes_ = 0;
  bool needs_keyframe_ = false;
  uint64_t skipped_ = 0;
  int64_t excused_ns_ = 0;
  int64_t excused_at_ns_ = 0;
};

}  // namespace cudaring::camera
