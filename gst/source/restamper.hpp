#pragma once

#include <gst/gst.h>

#include <atomic>
#include <optional>

#include "cudaring/frame.hpp"
#include "gst/gobject/clock.hpp"

namespace cudaring::gst {

/// Maps a producer's frames onto this pipeline's timeline, so that running time always increases.
/// For the streaming thread, except where a member says otherwise.
class Restamper {
 public:
  enum class Mode : uint8_t {
    clock,             ///< When the producer presented the frame, in this pipeline's running time.
    original,          ///< The producer's timestamps, under a segment that places them.
    original_or_made,  ///< As `original`, but a missing PTS is generated.
    continuous,        ///< The producer's spacing, in one segment.
  };

  explicit Restamper(Mode mode) : mode_(mode) {}

  /// Timestamps the buffer. Returns the segment to push before it, if a new one is needed.
  std::optional<GstSegment> stamp(GstBuffer* buffer, const FrameInfo& info,
                                  const GstSegment& theirs, Moment now);

  /// The time between frames by the caps, or no_time. It stands in for a missing duration.
  void set_frame_period(int64_t period_ns) { period_ns_ = period_ns; }

  /// Marks a discontinuity: the producer is new, has flushed, or kept running while this pipeline
  /// was paused. Thread-safe.
  void break_continuity() { broken_ = true; }

  /// Downstream has sent a QoS event, and so drops frames that are later than `deadline_ns`. After
  /// a stall in the producer, timestamps are then shifted so that frames are on time again. A muxer
  /// sends no QoS events, so a recording's timestamps are never shifted. Any thread.
  void note_synchronizing(int64_t deadline_ns) { deadline_ns_ = deadline_ns; }

  /// The running time of the last buffer.
  [[nodiscard]] GstClockTime running_time() const { return last_ns_; }

 private:
  /// A frame, as the three modes see it.
  struct Arrival {
    FrameInfo info;
    const GstSegment& segment;  ///< The producer's.
    int64_t now_ns;             ///< Our running time.
    int64_t presented_ns;       ///< When the producer presented it, in our running time.
    bool follows_break;
  };

  std::optional<GstSegment> stamp_clock(GstBuffer* buffer, const Arrival& frame);
  std::optional<GstSegment> stamp_original(GstBuffer* buffer, const Arrival& frame);
  std::optional<GstSegment> stamp_continuous(GstBuffer* buffer, const Arrival& frame);
  int64_t pts_or_made(const Arrival& frame);
  [[nodiscard]] bool is_stalled(const Arrival& frame, int64_t their_ns) const;
  [[nodiscard]] int64_t duration_or(const FrameInfo& info, int64_t otherwise_ns) const;

  Mode mode_;
  std::atomic<bool> broken_ = true;
  std::atomic<int64_t> deadline_ns_ = no_time;
  int64_t period_ns_ = no_time;
  std::optional<GstSegment> theirs_;  // The producer's segment that our last one came from.
  int64_t offset_ns_ = 0;             // Our running time minus the producer's.
  int64_t last_ns_ = no_time;
  int64_t last_end_ns_ = 0;

  // In `clock` mode: when the last frame was presented, and how long after the one before it.
  int64_t last_present_ns_ = 0;
  int64_t last_interval_ns_ = 200 * GST_MSECOND;

  // For frames with no PTS: the last PTS, and how far PTS is ahead of the time of presentation.
  int64_t last_pts_ns_ = no_time;
  int64_t pts_lead_ns_ = 0;
};

}  // namespace cudaring::gst
