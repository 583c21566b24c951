#pragma once

#include <gst/base/gstbasesink.h>

#include <optional>

namespace cudaring::gst {

/// Maps a sink's packets to CLOCK_MONOTONIC by their running time alone. All sinks of a pipeline
/// then agree, whenever their packets arrive, which keeps their rings in sync. For the streaming
/// thread.
class PresentationClock {
 public:
  explicit PresentationClock(GstBaseSink* sink) : sink_(sink) {}

  /// The time of the buffer's PTS, or else of its DTS. no_time if it has no running time.
  [[nodiscard]] int64_t time_of(GstBuffer* buffer);

 private:
  void follow(GstClock* clock);

  GstBaseSink* sink_;
  int64_t clock_offset_ns_ = 0;     // How far CLOCK_MONOTONIC is ahead of the pipeline's clock.
  std::optional<int64_t> base_ns_;  // The CLOCK_MONOTONIC time of running time 0.
  int64_t latest_ns_ = 0;           // The latest running time so far.
};

}  // namespace cudaring::gst
