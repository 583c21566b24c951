#pragma once

#include <gst/gst.h>

#include <optional>

#include "cudaring/common.hpp"
#include "gst/gobject/ref.hpp"

namespace cudaring::gst {

/// One moment, as the pipeline's running time and on CLOCK_MONOTONIC, which processes share.
struct Moment {
  int64_t running_ns;
  int64_t monotonic_ns;

  [[nodiscard]] int64_t to_running(int64_t monotonic) const {
    return running_ns + (monotonic - monotonic_ns);
  }
  [[nodiscard]] int64_t to_monotonic(int64_t running) const {
    return monotonic_ns + (running - running_ns);
  }
};

/// The present moment, or nothing while the element has no clock.
inline std::optional<Moment> now_in(GstElement* element) {
  const Ref clock(gst_element_get_clock(element));
  if (!clock) return std::nullopt;
  const GstClockTime base = gst_element_get_base_time(element);
  return Moment{GST_CLOCK_DIFF(base, gst_clock_get_time(clock.get())), now_ns()};
}

}  // namespace cudaring::gst
