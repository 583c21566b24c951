#pragma once

#include <utility>
#include <vector>

#include "base/deadline.hpp"
#include "base/fail.hpp"

namespace cudaring::frames {

/// Detects a producer that is alive but never finishes a frame, which would hang this process's
/// streams. It runs only while streams wait. Not thread-safe.
class WriteWatchdog {
 public:
  /// Call it before a stream waits. Returns true if this call started the watchdog.
  bool note_wait() {
    waited_since_check_ = true;
    if (next_check_ != Deadline()) return false;
    next_check_ = Deadline(check_period);
    return true;
  }

  /// When check() is due: never, while the watchdog is not running.
  [[nodiscard]] Deadline next_check() const { return next_check_; }

  /// `unwritten` are the held frames that are still being written. Throws a protocol violation if
  /// the oldest has been unwritten for `longest_write`.
  void check(const std::vector<uint64_t>& unwritten) {
    const bool runs_on = std::exchange(waited_since_check_, false) || !unwritten.empty();
    next_check_ = runs_on ? Deadline(check_period) : Deadline();
    if (unwritten.empty()) return;
    if (std::exchange(oldest_, unwritten[0]) != unwritten[0]) {
      oldest_due_ = Deadline(longest_write);
    } else if (oldest_due_.passed()) {
      violation("it did not finish a frame in {} s", longest_write.count());
    }
  }

 private:
  static constexpr std::chrono::seconds longest_write{10};
  static constexpr std::chrono::seconds check_period{1};

  Deadline next_check_;
  bool waited_since_check_ = false;
  uint64_t oldest_ = 0;
  Deadline oldest_due_;
};

}  // namespace cudaring::frames
