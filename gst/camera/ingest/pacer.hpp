#pragma once

#include "base/mutex.hpp"
#include "gst/camera/ingest/sample.hpp"

namespace cudaring::camera {

/// Plays a recording at its own rate, as a camera would send it. Each track's thread waits here.
class Pacer {
 public:
  /// Where one pass through a recording ends, and the next goes on.
  struct Seam {
    int64_t time_ns = 0;  ///< The presentation time of the next pass's first picture.
    int64_t lead_ns = 0;  ///< How long after that it is due.
  };

  /// Starts at `start`, or now if that is long past.
  explicit Pacer(Seam start) : start_(start) {}

  /// Waits until `head_start` before the sample is due, and returns its presentation time. A sample
  /// with no timestamp is given one. Returns nothing after stop().
  std::optional<int64_t> wait(Track track, Sample& sample, Timeout head_start);

  void stop();

  /// When the latest picture is due, and when the video so far ends.
  [[nodiscard]] int64_t video_due_ns() const;
  [[nodiscard]] Seam video_end() const;

  /// How long after its presentation time the audio is due. Nothing if there is none.
  [[nodiscard]] std::optional<int64_t> audio_lead_ns() const;

 private:
  struct Position {
    std::optional<int64_t> base_ns;  // When timestamp 0 is shown.
    int64_t latest_ns = 0;           // The latest timestamp so far.
    PictureOrder latest_order;
    int64_t decode_ns = 0;      // The last DTS.
    int64_t usual_step_ns = 0;  // Of the DTS. It follows longer steps only slowly.
    int64_t lead_ns = 0;        // How long after its DTS a packet is due.
    int64_t due_ns = 0;
    int64_t duration_ns = 0;

    [[nodiscard]] int64_t next_decode_ns() const { return decode_ns + duration_ns; }
  };

  void skip_stall() REQUIRES(mutex_);
  static int64_t distance_by_order(const Position& position, const Sample& sample);
  static void make_timestamp(const Position& position, Sample& sample);
  static int64_t decode_time_of(const Position& position, const Sample& sample);
  static int64_t guess_decode_time(const Position& position, const Sample& sample);
  static void note_step(Position& position, int64_t step_ns);
  static void advance(Position& position, const Sample& sample);

  const Seam start_;
  mutable Mutex mutex_;
  ConditionVariable changed_;
  Position video_ GUARDED_BY(mutex_);
  Position audio_ GUARDED_BY(mutex_);
  int64_t first_lead_ns_ GUARDED_BY(mutex_) = 0;  // The first picture's PTS minus its DTS.
  bool stopped_ GUARDED_BY(mutex_) = false;
};

}  // namespace cudaring::camera
