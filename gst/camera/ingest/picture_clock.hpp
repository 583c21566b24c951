#pragma once

#include <map>

#include "gst/camera/ingest/sample.hpp"
#include "gst/camera/ingest/track_clock.hpp"

namespace cudaring::camera {

/// Gives each picture a PTS and a DTS on the host's clock. The PTS increases in display order,
/// whatever the camera's timestamps do: a B-frame's PTS falls between its neighbours'.
///
/// No later picture has a PTS at or before this one's DTS, so the DTS tells a decoder which
/// pictures it can output. It equals the PTS unless a gap in the order shows that B-frames follow.
class PictureClock {
 public:
  struct Picture {
    PictureOrder order;
    uint32_t max_reorder = 0;  ///< As the stream declares it.
    std::optional<int64_t> timestamp;
    int64_t arrival = 0;
  };
  struct Times {
    int64_t pts = 0;
    int64_t dts = 0;
    bool is_too_late = false;  ///< It precedes a picture that has already been output.
  };

  explicit PictureClock(int64_t floor) : track_(floor), last_dts_(floor) {}

  /// Call in decoding order.
  [[nodiscard]] Times times_of(const Picture& picture);

  /// The time that the longest run of B-frames takes, with the picture that ends it.
  [[nodiscard]] int64_t longest_step() const { return std::max(longest_run_.step, last_step_); }

  [[nodiscard]] TrackClock& track() { return track_; }

 private:
  struct Placed {
    int64_t time;
    std::optional<int64_t> timestamp;
  };
  using Pictures = std::map<PictureOrder, Placed>;

  /// Consecutive B-frames, and the step in the timestamps from the picture before them to the next.
  struct Run {
    unsigned pictures = 0;
    int64_t step = 0;
  };

  [[nodiscard]] int64_t most_lead_of(const PictureOrder& order) const;
  int64_t note_step(std::optional<int64_t> timestamp);
  [[nodiscard]] bool fills_gap(const PictureOrder& order) const;
  [[nodiscard]] int64_t interpolate(const Picture& picture) const;
  PictureOrder append(const Picture& picture);
  void mark_ready(uint32_t max_reorder);
  int64_t next_dts();

  TrackClock track_;
  Pictures recent_;
  int64_t renumbered_ = 0;    // Added to each sequence, for streams whose POC is invalid.
  unsigned gaps_filled_ = 0;  // Since the last picture that was appended.

  Run longest_run_;
  std::optional<int64_t> last_timestamp_;  // Of the last picture that was appended.
  int64_t last_step_ = 0;

  PictureOrder ready_;           // Every picture up to here has arrived.
  PictureOrder given_;           // The DTS has passed every picture up to here.
  std::optional<int64_t> step_;  // The smallest POC step between two pictures.
  bool has_reordered_ = false;
  unsigned needless_waits_ = 0;
  size_t least_wait_ = 0;  // The reorder delay, in pictures. It grows when one is too late.
  int64_t last_dts_;
};

}  // namespace cudaring::camera
