#pragma once

#include <algorithm>
#include <climits>

#include "cudaring/common.hpp"

namespace cudaring {

/// A moment on the monotonic clock, or never.
class Deadline {
 public:
  Deadline() = default;
  explicit Deadline(Timeout from_now) {
    if (from_now == forever) return;
    const int64_t now = now_ns();
    at_ns_ = now + std::clamp<int64_t>(from_now.count(), 0, never - now);
  }

  [[nodiscard]] bool passed() const { return at_ns_ != never && now_ns() >= at_ns_; }

  [[nodiscard]] Timeout remaining() const {
    return at_ns_ == never ? forever : Timeout(std::max<int64_t>(at_ns_ - now_ns(), 0));
  }

  /// The timeout to give poll() or epoll_wait(), rounded up.
  [[nodiscard]] int poll_ms() const {
    if (at_ns_ == never) return -1;
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(remaining());
    return static_cast<int>(std::min<int64_t>(left.count(), INT_MAX));
  }

  auto operator<=>(const Deadline&) const = default;

 private:
  static constexpr int64_t never = INT64_MAX;
  int64_t at_ns_ = never;
};

/// Call it in each iteration of a spin loop.
inline void pause_cpu() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

/// Spins until `done()` is true. False if the deadline passed first.
template <class Condition>
bool spin_until(Deadline deadline, Condition&& done) {
  while (!done()) {
    if (deadline.passed()) return false;
    pause_cpu();
  }
  return true;
}

}  // namespace cudaring
