#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "os/wait.hpp"
#include "ring/shared.hpp"

namespace cudaring::consumer {

/// Wakes the thread in next(), whether it naps on its page or sleeps on descriptors.
class ReaderWakeup {
 public:
  void signal() const noexcept {
    descriptor_.signal();
    const std::scoped_lock lock(mutex_);
    signalled_ = true;
    if (napping_on_ && napping_on_->exchange(ring::Nap::awake) != ring::Nap::awake)
      os::futex_wake(*napping_on_);
  }

  /// Sleeps while `word` says that it naps, unless signal() has been called since the last nap.
  void nap(std::atomic<uint32_t>& word, Deadline deadline) const {
    std::unique_lock lock(mutex_);
    if (std::exchange(signalled_, false)) return;
    napping_on_ = &word;
    lock.unlock();
    os::futex_wait(word, ring::Nap::napping, deadline);
    // The offer is microseconds away. Yielding lets the producer go on if it has the same core.
    if (word == ring::Nap::alerted) {
      const Deadline offered(std::chrono::microseconds(150));
      while (word == ring::Nap::alerted && !offered.passed()) std::this_thread::yield();
    }
    lock.lock();
    napping_on_ = nullptr;
  }

  void clear() const noexcept { descriptor_.clear(); }
  [[nodiscard]] int fd() const noexcept { return descriptor_.fd(); }

 private:
  os::Wakeup descriptor_;
  mutable std::mutex mutex_;  // Guards the rest. Innermost.
  mutable bool signalled_ = false;
  mutable std::atomic<uint32_t>* napping_on_ = nullptr;
};

/// How a consumer's threads wake each other.
struct Wakeups {
  ReaderWakeup reader;
  os::Wakeup connector;
};

}  // namespace cudaring::consumer
