#pragma once

#include <gst/gst.h>

#include <optional>

#include "base/mutex.hpp"

namespace cudaring::gst {

/// Puts a pipeline's packet sources that have the same `rewind` on one timeline, so that audio and
/// video stay in sync. Each source has one of these while it runs.
///
/// Each source starts at its own keyframe, and running time cannot be negative. So the first to get
/// a packet waits briefly for the others, and the earliest packet is placed at the present.
class SharedTimeline {
 public:
  SharedTimeline(GstElement* source, Timeout rewind);
  SharedTimeline(const SharedTimeline&) = delete;
  SharedTimeline& operator=(const SharedTimeline&) = delete;
  ~SharedTimeline();

  /// Takes the CLOCK_MONOTONIC time of this source's first packet. Returns the offset that converts
  /// such times to running time.
  [[nodiscard]] int64_t offset_for(int64_t first_ns);

 private:
  struct Sources;
  static Sources& sources();

  [[nodiscard]] bool is_with(const SharedTimeline& other) const;
  [[nodiscard]] int64_t running_time() const;

  GstElement* const source_;
  const GstObject* const pipeline_;
  const Timeout rewind_;

  // Guarded by the mutex of sources().
  std::optional<int64_t> first_ns_;
  std::optional<int64_t> offset_ns_;
};

}  // namespace cudaring::gst
