#pragma once

#include <array>
#include <utility>

#include "cudaring/stats.hpp"

namespace cudaring::frames {

/// A demand that rises at once, and falls only after a delay. So a consumer that restarts does not
/// make its camera restart the decoder. The caller passes in the time. Not thread-safe.
class SteadyDemand {
 public:
  static constexpr int64_t linger_ns = 3'000'000'000;

  [[nodiscard]] Demand level() const { return level_; }

  /// @param wanted What the consumers want from now until the next call.
  void update(Demand wanted, int64_t now_ns) {
    for (const Demand demand : {std::exchange(wanted_, wanted), wanted})
      kept_until_ns_.at(size_t(demand)) = now_ns + linger_ns;
    level_ = Demand::nothing;
    for (const Demand demand : {Demand::keyframes, Demand::all}) {
      if (now_ns < kept_until_ns_.at(size_t(demand))) level_ = demand;
    }
  }

  /// How long until the level falls, or `forever`.
  [[nodiscard]] Timeout time_to_fall(int64_t now_ns) const {
    return level_ > wanted_ ? Timeout(kept_until_ns_.at(size_t(level_)) - now_ns) : forever;
  }

 private:
  Demand wanted_ = Demand::nothing;
  Demand level_ = Demand::nothing;
  std::array<int64_t, 3> kept_until_ns_{};  // By Demand.
};

}  // namespace cudaring::frames
