#include "record/coverage.hpp"

#include <algorithm>

namespace cudaring::command {

void Coverage::add(int64_t time_ns, bool after_loss) {
  // Lost B-frames belong before pictures that have already come.
  constexpr int reordered_samples = 3;
  if (after_loss) {
    for (Sample& earlier : samples_ | std::views::reverse | std::views::take(reordered_samples))
      earlier.after_loss = true;
  }
  samples_.push_back({time_ns, after_loss});
}

std::vector<Span> Coverage::gaps_in(Span window, int64_t least_ns) const {
  std::vector<Sample> samples = samples_;
  std::ranges::sort(samples, {}, &Sample::time_ns);
  const int64_t usual_ns = usual_spacing(samples | std::views::transform(&Sample::time_ns));
  least_ns = std::max(least_ns, 2 * usual_ns);

  std::vector<Span> gaps;
  int64_t covered_ns = window.start_ns;
  samples.push_back({std::max(window.end_ns, samples.empty() ? 0 : samples.back().time_ns), false});
  for (const Sample& sample : samples) {
    const Span gap{covered_ns, std::min(sample.time_ns, window.end_ns)};
    if (gap.end_ns - gap.start_ns > (sample.after_loss ? usual_ns / 2 : least_ns))
      gaps.push_back(gap);
    covered_ns = std::max(covered_ns, sample.time_ns + usual_ns);
  }
  return gaps;
}

}  // namespace cudaring::command
