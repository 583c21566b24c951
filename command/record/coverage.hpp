#pragma once

#include <cstdint>
#include <vector>

namespace cudaring::command {

inline constexpr int64_t second = 1'000'000'000;

struct Span {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
};

/// Finds the parts of a window for which a recording has no samples.
class Coverage {
 public:
  /// @param after_loss Whether samples before this one are known to be missing.
  void add(int64_t time_ns, bool after_loss = false) { samples_.push_back({time_ns, after_loss}); }

  /// The gaps at known losses, and any gap longer than both `least_ns` and twice the usual spacing.
  [[nodiscard]] std::vector<Span> gaps_in(Span window, int64_t least_ns) const;

 private:
  struct Sample {
    int64_t time_ns;
    bool after_loss;
  };
  std::vector<Sample> samples_;
};

}  // namespace cudaring::command
