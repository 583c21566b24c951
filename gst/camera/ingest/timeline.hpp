#pragma once

#include <array>
#include <vector>

#include "gst/camera/ingest/picture_clock.hpp"
#include "gst/camera/ingest/sample.hpp"

namespace cudaring::camera {

/// Maps one connection's video and audio onto the host's clock, in sync. Not thread-safe.
class Timeline {
 public:
  /// Each track's timestamps will be later than its entry in `floors`.
  explicit Timeline(TrackTimes floors) : video_(floors[0]), audio_(floors[1]) {}

  /// Returns the packets whose timestamps are now known: usually just this one.
  ///
  /// Many cameras open a connection with a burst of pictures from the last few seconds. So a live
  /// track's first packets are held until its timestamps stop gaining on the clock.
  [[nodiscard]] std::vector<MediaPacket> add(Track track, Sample sample, bool is_live,
                                             int64_t now_ns);

  /// How many timestamps have been corrected since the last call.
  [[nodiscard]] uint64_t take_mended();

 private:
  struct Opening {
    bool is_over = false;
    std::vector<Sample> held;
    int64_t span_ns = 0;  // The range of the held timestamps.
    int64_t gain_ns = 0;  // The most that `span_ns` has been ahead of the arrival times.
    int64_t gained_at_ns = 0;
  };

  /// A track's lowest recent latency: arrival time minus the time on the tracks' shared clock.
  struct Transit {
    int64_t start_ns = 0;
    int64_t least_ns = INT64_MAX;
    int64_t least_before_ns = INT64_MAX;  // In the period before.
  };

  static bool keeps_holding(Opening& opening, Sample sample, int64_t now_ns);
  void keep_in_step(Track track, const Sample& sample);
  int64_t time_of_audio(const Sample& sample);
  MediaPacket stamp(Track track, Sample sample);
  TrackClock& clock_of(Track track) { return track == Track::video ? video_.track() : audio_; }

  PictureClock video_;
  TrackClock audio_;
  std::array<Opening, 2> openings_;
  std::array<Transit, 2> transits_;
  std::optional<int64_t> shared_offset_ns_;  // The last picture's PTS minus its shared time.
  uint64_t mended_taken_ = 0;
};

}  // namespace cudaring::camera
