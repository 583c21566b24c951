#pragma once

#include <atomic>
#include <mutex>

#include "os/wait.hpp"
#include "ring/shared.hpp"

namespace cudaring::consumer {

/// Wakes the thread in next(), whether it naps on its page or sleeps on descriptors.
class ReaderWakeup {
 public:
  static constexpr std::chrono::microseconds alerted_spin{150};

  void signal() const noexcept {
    descriptor_.signal();
    const std::scoped_lock lock(mutex_);
    signalled_ = true;
    if (napping_on_ && napping_on_->exchange(ring::Nap::awake) != ring::Nap::awake)
      os::futex_wake(*napping_on_);
  }

  /// Sleeps while the page says that it naps, unless signal() has been called since the last nap.
  void nap(ring::PageHeader& page, Deadline deadline) const {
    std::atomic<uint32_t>& word = page.consumer_napping;
    std::unique_lock lock(mutex_);
    if (std::exchange(signalled_, false)) return;
    napping_on_ = &word;
    lock.unlock();
    os::futex_wait(word, ring::Nap::napping, deadline);
    // The offer is microseconds away, unless this thread has just taken the producer's core.
    // Yielding would be no cure: on a busy core it costs a whole time slice.
    if (word == ring::Nap::alerted && page.producer_core != os::current_core()) {
      spin_until(Deadline(alerted_spin), [&] { return word != ring::Nap::alerted; });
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
