#include "record/coverage.hpp"

#include <algorithm>

namespace cudaring::command {

int64_t median_of(std::vector<int64_t> values) {
  std::ranges::sort(values);
  return values.empty() ? 0 : values[(values.size() - 1) / 2];
}

void Coverage::note_loss(int64_t earliest_ns) {
  for (Sample& sample : samples_) sample.after_loss |= sample.time_ns >= earliest_ns;
  is_after_loss_ = true;
}

std::vector<Span> Coverage::gaps_in(Span window, int64_t least_ns, int64_t spacing_ns) const {
  std::vector<Sample> samples = samples_;
  std::ranges::sort(samples, {}, &Sample::time_ns);
  std::vector<int64_t> steps;
  for (size_t i = 1; i < samples.size(); ++i) {
    if (!samples[i].after_loss) steps.push_back(samples[i].time_ns - samples[i - 1].time_ns);
  }
  const int64_t usual_ns = steps.empty() ? spacing_ns : median_of(std::move(steps));
  least_ns = std::max(least_ns, 2 * usual_ns);

  std::vector<Span> gaps;
  int64_t covered_ns = window.start_ns;
  samples.push_back({std::max(window.end_ns, samples.empty() ? 0 : samples.back().time_ns), false});
  for (const Sample& sample : samples) {
    const Span gap{covered_ns, std::min(sample.time_ns, window.end_ns)};
    const bool is_lost = sample.after_loss && sample.time_ns - covered_ns > usual_ns / 2;
    if (gap.end_ns - gap.start_ns > (is_lost ? 0 : least_ns)) gaps.push_back(gap);
    covered_ns = std::max(covered_ns, sample.time_ns + usual_ns);
  }
  return gaps;
}

}  // namespace cudaring::command
