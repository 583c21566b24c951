#pragma once

#include <gst/gst.h>

#include <optional>

#include "base/mutex.hpp"

namespace cudaring::gst {

/// Puts the packet sources of one pipeline that have the same `rewind` on one time line, so that
/// sound and picture stay in step. Each has one of these while it runs.
///
/// Each starts at its own keyframe, and running time cannot be negative. So the first to have a
/// packet waits a moment for the others, and the earliest packet of all is placed at the present.
class SharedTimeline {
 public:
  SharedTimeline(GstElement* source, Timeout rewind);
  SharedTimeline(const SharedTimeline&) = delete;
  SharedTimeline& operator=(const SharedTimeline&) = delete;
  ~SharedTimeline();

  /// Takes the time of this source's first packet on CLOCK_MONOTONIC, and gives what has to be
  /// added to such times to make them running times.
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
