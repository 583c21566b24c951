// Fills frames with a pattern that depends on frame number, plane, row and column, and checks them.
#pragma once

#include <chrono>
#include <memory>

#include "cudaring/layout.hpp"

namespace cudaring::kernels {

/// On a GPU the calls only enqueue work, and torn() waits for it. On the CPU each call does its
/// work before it returns. Not thread-safe.
class Pattern {
 public:
  /// How many checks can be in flight.
  static constexpr size_t checks = 64;

  Pattern() = default;
  Pattern(const Pattern&) = delete;
  Pattern& operator=(const Pattern&) = delete;
  virtual ~Pattern() = default;

  /// Keeps the stream busy, to widen a race.
  virtual void work(std::chrono::nanoseconds duration, Stream stream) = 0;

  virtual void fill(std::byte* data, const Layout& layout, uint64_t frame, Stream stream) = 0;

  /// Starts to compare every byte with the pattern. `check`, below `checks`, names it for torn().
  virtual void verify(size_t check, const std::byte* data, const Layout& layout, uint64_t frame,
                      Stream stream) = 0;

  /// Waits for that check, and says whether it found a wrong byte.
  virtual bool torn(size_t check) = 0;
};

std::unique_ptr<Pattern> cpu_pattern();
std::unique_ptr<Pattern> gpu_pattern(const Context& context);

}  // namespace cudaring::kernels
