#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <ranges>
#include <utility>
#include <vector>

namespace cudaring::command {

inline constexpr int64_t second = 1'000'000'000;

struct Span {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
};

/// 0 if there are no values.
[[nodiscard]] int64_t median_of(std::vector<int64_t> values);

/// The median distance between neighbours, so that a gap does not count. 0 if there are none.
/// @param times_ns In rising order.
[[nodiscard]] int64_t usual_spacing(std::ranges::input_range auto&& times_ns) {
  std::vector<int64_t> steps;
  std::adjacent_difference(times_ns.begin(), times_ns.end(), std::back_inserter(steps));
  if (steps.empty()) return 0;
  return median_of({steps.begin() + 1, steps.end()});  // The first is a time, and not a distance.
}

/// Finds the parts of a window for which a recording has no samples.
class Coverage {
 public:
  void add(int64_t time_ns) { samples_.push_back({time_ns, std::exchange(is_after_loss_, false)}); }

  /// Notes that samples are missing, from `earliest_ns` on and up to the next that is added. Lost
  /// B-frames belong before samples that have already come.
  void note_loss(int64_t earliest_ns);

  /// The gaps at known losses, and any gap longer than both `least_ns` and twice the usual spacing.
  /// @param spacing_ns Taken as the usual spacing if losses leave no two samples that show it.
  [[nodiscard]] std::vector<Span> gaps_in(Span window, int64_t least_ns,
                                          int64_t spacing_ns = 0) const;

 private:
  struct Sample {
    int64_t time_ns;
    bool after_loss;
  };
  std::vector<Sample> samples_;
  bool is_after_loss_ = false;
};

}  // namespace cudaring::command
