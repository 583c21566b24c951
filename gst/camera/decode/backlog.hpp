#pragma once

#include <deque>

#include "gst/camera/packet.hpp"

namespace cudaring::camera {

/// The packets that wait for the decoder, and what to skip when it cannot keep up. It is told the
/// time. Not thread-safe.
class Backlog {
 public:
  struct Entry {
    MediaPacket packet;  ///< With no buffer, it marks the end of a connection.
    int64_t queued_ns = 0;
  };

  void push(MediaPacket packet, int64_t now_ns);
  [[nodiscard]] bool empty() const { return entries_.empty(); }

  /// Skips to the newest keyframe if the decoder is more than `limit` behind. If that is not enough
  /// a second later, it skips to the keyframe to come.
  /// @return Whether it has skipped any.
  bool shed(Timeout limit, int64_t now_ns);

  /// Does nothing if there is none. Gives whether it has skipped any.
  bool skip_to_newest_keyframe();

  /// How long the first packet has waited, beyond what is excused.
  [[nodiscard]] Timeout delay(int64_t now_ns) const;

  /// It must not be empty.
  MediaPacket pop();

  /// The delay so far is no overload: a decoder has been starting, or a consumer has held it up.
  /// Only further delay counts, as long as it catches up.
  void excuse(int64_t now_ns);

  /// The decoder has lost its place. This skips to the newest keyframe, or to the one to come.
  void restart();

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
