#pragma once

#include <utility>
#include <vector>

#include "base/deadline.hpp"
#include "base/fail.hpp"

namespace cudaring::consumer {

/// Notices a producer that lives but never finishes a frame, which would hang this process's
/// streams. It runs only while streams wait. Not thread-safe.
class WriteWatchdog {
 public:
  static constexpr std::chrono::seconds longest_write{10};

  /// A stream is about to wait. Says whether that starts the watchdog.
  bool note_wait() {
    waited_since_check_ = true;
    return !std::exchange(running_, true);
  }

  [[nodiscard]] bool running() const { return running_; }

  /// Called now and then while running(), with the held frames that are not written yet. One that
  /// stays unwritten is a violation.
  void check(const std::vector<uint64_t>& unwritten) {
    running_ = std::exchange(waited_since_check_, false) || !unwritten.empty();
    if (unwritten.empty()) return;
    if (std::exchange(oldest_, unwritten[0]) != unwritten[0]) {
      oldest_due_ = Deadline(longest_write);
    } else if (oldest_due_.passed()) {
      violation("it did not finish a frame in {} s", longest_write.count());
    }
  }

 private:
  bool running_ = false;
  bool waited_since_check_ = false;
  uint64_t oldest_ = 0;
  Deadline oldest_due_;
};

}  // namespace cudaring::consumer
