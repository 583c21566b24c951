#pragma once

#include <array>
#include <vector>

#include "gst/camera/ingest/picture_clock.hpp"
#include "gst/camera/ingest/sample.hpp"

namespace cudaring::camera {

/// Puts one connection's video and audio on the host's clock, in step. Not thread-safe.
class Timeline {
 public:
  /// Every time is after its track's floor.
  explicit Timeline(TrackTimes floors) : video_(floors[0]), audio_(floors[1]) {}

  /// Gives the packets that now have their times: as a rule just this one.
  ///
  /// Many cameras open a connection with a burst of pictures from the last seconds. So a live
  /// track's first packets are held until its timestamps stop gaining on the clock.
  [[nodiscard]] std::vector<MediaPacket> add(Track track, Sample sample, bool is_live,
                                             int64_t now_ns);

  /// How many times have been mended since the last call.
  [[nodiscard]] uint64_t take_mended();

 private:
  struct Opening {
    bool is_over = false;
    std::vector<Sample> held;
    int64_t span_ns = 0;  // Of their timestamps.
    int64_t gain_ns = 0;  // The most by which that has been ahead of their arrivals.
    int64_t gained_at_ns = 0;
  };

  /// The least time that a track's packets have lately taken to come, by the clock that both share.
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
  std::optional<int64_t> shared_offset_ns_;  // From the shared clock to the last picture's time.
  uint64_t mended_taken_ = 0;
};

}  // namespace cudaring::camera
