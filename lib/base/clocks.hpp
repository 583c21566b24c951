// Processes in different time namespaces have different monotonic clocks, but the same real time.
#pragma once

#include <algorithm>
#include <chrono>

#include "cudaring/common.hpp"

namespace cudaring {

/// One moment, on both clocks of one process.
struct Clocks {
  static Clocks now() {
    const std::chrono::nanoseconds real = std::chrono::system_clock::now().time_since_epoch();
    return {now_ns(), real.count()};
  }

  int64_t monotonic_ns = 0;
  int64_t realtime_ns = 0;
};

/// How far our monotonic clock is ahead of a peer's. The peer read `theirs` between our readings
/// `asked` and `answered`.
inline int64_t clock_offset_ns(Clocks asked, Clocks theirs, Clocks answered) {
  if (theirs.monotonic_ns <= 0 || theirs.realtime_ns <= 0) return 0;
  const int64_t least = asked.monotonic_ns - theirs.monotonic_ns;
  const int64_t most = answered.monotonic_ns - theirs.monotonic_ns;
  if (least <= 0 && most >= 0) return 0;
  // The real time says how old the peer's reading is, unless that clock was set meanwhile.
  return most - std::clamp<int64_t>(answered.realtime_ns - theirs.realtime_ns, 0, most - least);
}

}  // namespace cudaring
