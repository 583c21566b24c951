#pragma once

#include <string>

#include "base/fail.hpp"
#include "cudaring/common.hpp"

namespace cudaring {

/// The error's text for a time that a ring's history does not have. All are capture times.
inline std::string outside_history(int64_t time_ns, int64_t oldest_ns, int64_t newest_ns) {
  const auto relative = [now = now_ns()](int64_t ns) {
    return fmt::format("{:.3f} s {}", double(std::abs(now - ns)) / 1e9,
                       ns > now ? "from now" : "ago");
  };
  return fmt::format("The time {} ({}) is outside the history, which is from {} ({}) to {} ({})",
                     time_ns, relative(time_ns), oldest_ns, relative(oldest_ns), newest_ns,
                     relative(newest_ns));
}

}  // namespace cudaring
