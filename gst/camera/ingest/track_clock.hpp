#pragma once

#include <cstdint>
#include <optional>

namespace cudaring::camera {

/// Maps one track's timestamps onto the host's clock. The results increase, and are never after the
/// packet's arrival. All times are nanoseconds, and are passed in.
///
/// A time is its timestamp plus an offset, so the camera sets the spacing, and network jitter or a
/// stall does not. The offset follows the packets with the lowest latency.
///
///   The timestamps                        What happens
///   drift                                 The offset is slewed
///   stray, repeat, or are missing         That packet's time is estimated from its arrival
///   step                                  The same. The next packet confirms the new offset
///   pause, and go on at the right rate    The offset steps, once that has lasted a second
///   run far too slowly                    Arrivals are used, until the timestamps agree again
class TrackClock {
 public:
  /// @param floor Every time is later than this.
  explicit TrackClock(int64_t floor) : last_time_(floor) {}

  /// Sets how long before its arrival the first packet was captured.
  void set_first_age(int64_t age) { first_age_ = age; }

  /// Slews the times until the lowest-latency packets are `margin` older than their arrival.
  void set_margin(int64_t margin) { margin_ = margin; }

  /// How much earlier or later than others a picture may arrive, because of B-frames.
  struct Leeway {
    int64_t early;
    int64_t late;
  };

  /// For each packet that is to be shown after all those before it.
  [[nodiscard]] int64_t time_of(std::optional<int64_t> timestamp, int64_t arrival,
                                Leeway leeway = {});

  /// For a packet whose time is also `known` from another track. `known` wins if they disagree.
  [[nodiscard]] int64_t time_near(int64_t known, int64_t timestamp, int64_t arrival);

  /// How many packets were timed by their arrival, because the timestamp was unusable.
  [[nodiscard]] uint64_t mended() const { return mended_; }

 private:
  struct Moment {
    int64_t arrival;
    std::optional<int64_t> timestamp;
  };

  /// About a second of packets, after which the timestamps are compared with the arrivals.
  struct Period {
    Moment first;
    Moment last;
    int64_t first_lateness;
    int64_t least_lateness;
  };

  static bool keeps_pace(const Moment& from, const Moment& to);
  std::optional<int64_t> follow(int64_t timestamp, int64_t arrival, int64_t most_early);
  void review(const Moment& now, int64_t lateness);
  int64_t correct(const Period& period, const Moment& now);

  int64_t first_age_ = 0;
  int64_t margin_ = 0;
  int64_t last_time_;
  std::optional<int64_t> last_arrival_;
  int64_t spacing_ = 0;  // Between the last two packets whose timestamps were good.

  std::optional<int64_t> offset_;
  std::optional<int64_t> stepped_offset_;  // Applies if the last bad timestamp was a clock step.
  double slew_rate_ = 0;
  bool follows_arrivals_ = false;
  std::optional<Period> period_;
  uint64_t mended_ = 0;
};

}  // namespace cudaring::camera
