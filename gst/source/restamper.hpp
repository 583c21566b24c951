#pragma once

#include <gst/gst.h>

#include <atomic>
#include <optional>

#include "cudaring/frame.hpp"
#include "gst/common/clock.hpp"

namespace cudaring::gst {

/// Puts a producer's frames on this pipeline's time line, so that running time always rises.
/// For the streaming thread, but where it says otherwise.
class Restamper {
 public:
  enum class Mode : uint8_t {
    clock,     ///< When the producer presented the frame, in this pipeline's running time.
    original,  ///< The producer's timestamps, under a segment that places them.
  };

  explicit Restamper(Mode mode) : mode_(mode) {}

  /// Stamps the buffer, and gives the segment that has to go ahead of it, if a new one does.
  std::optional<GstSegment> stamp(GstBuffer* buffer, const FrameInfo& info,
                                  const GstSegment& theirs, Moment now);

  /// The producer's running time has lost its relation to ours: it is new, has flushed, or went on
  /// while we were paused. Any thread.
  void break_continuity() { broken_ = true; }

  /// Downstream drops frames that are later than `deadline_ns`, so after a stall in the producer
  /// they are better put back. A recording keeps its timing, since it sends no such word. Any
  /// thread.
  void note_synchronizing(int64_t deadline_ns) { deadline_ns_ = deadline_ns; }

  /// The running time of the last buffer.
  [[nodiscard]] GstClockTime running_time() const { return last_ns_; }

 private:
  std::optional<GstSegment> stamp_original(GstBuffer* buffer, const FrameInfo& info,
                                           const GstSegment& theirs, Moment now);

  Mode mode_;
  std::atomic<bool> broken_ = true;
  std::atomic<int64_t> deadline_ns_ = no_time;
  std::optional<GstSegment> theirs_;  // What the last segment that was sent came from.
  int64_t offset_ns_ = 0;             // Our running time less theirs.
  int64_t last_ns_ = no_time;
  int64_t last_end_ns_ = 0;
};

}  // namespace cudaring::gst
