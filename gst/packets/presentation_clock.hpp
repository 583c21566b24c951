#pragma once

#include <gst/base/gstbasesink.h>

#include <optional>

namespace cudaring::gst {

/// Says when a sink's packets fall on CLOCK_MONOTONIC, by their running time alone. All sinks of a
/// pipeline agree on that, whenever each gets its packets, which keeps their rings in step. For the
/// streaming thread.
class PresentationClock {
 public:
  explicit PresentationClock(GstBaseSink* sink) : sink_(sink) {}

  /// The time of the buffer's PTS, or else of its DTS. no_time if it has no running time.
  [[nodiscard]] int64_t time_of(GstBuffer* buffer);

 private:
  void follow(GstClock* clock);

  GstBaseSink* sink_;
  int64_t clock_offset_ns_ = 0;     // How far CLOCK_MONOTONIC is ahead of the pipeline's clock.
  std::optional<int64_t> base_ns_;  // When running time 0 falls.
  int64_t latest_ns_ = 0;           // The latest running time so far.
};

}  // namespace cudaring::gst
