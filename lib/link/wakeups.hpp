#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "base/mutex.hpp"
#include "link/shared.hpp"
#include "os/task.hpp"
#include "os/wait.hpp"

namespace cudaring::link {

/// What the consumers of a Batcher share, so that each needs few descriptors. One thread sleeps on
/// `sources` for all of them, and only ever polls them.
struct WaitGroup {
  /// With more members, the thread is seldom idle for long, and early wake-ups would only cost CPU.
  static constexpr size_t most_in_small_group = 4;

  std::atomic<bool> is_small = true;
  os::ReadySet sources;  ///< Has each member's doorbell, under that member's tag.
  os::Wakeup wakeup;     ///< Signalled for any member. See ReaderWakeup::take_signal().
};

/// A consumer's place in a group. Most consumers are in none.
struct GroupMember {
  explicit operator bool() const { return group != nullptr; }

  std::shared_ptr<const WaitGroup> group;
  uint32_t tag = 0;
};

/// Wakes the thread in next() from within this process, whether it waits on a futex or polls.
class ReaderWakeup {
 public:
  /// How long a reader that the producer has alerted spins for the offer.
  static constexpr std::chrono::microseconds alerted_spin{150};

  explicit ReaderWakeup(GroupMember member = {}) : member_(std::move(member)) {
    if (!member_) descriptor_.emplace();
  }

  [[nodiscard]] const GroupMember& member() const { return member_; }

  void signal() const noexcept {
    if (member_) {
      signalled_in_group_ = true;
      return member_.group->wakeup.signal();
    }
    descriptor_->signal();
    const Lock lock(mutex_);
    signalled_ = true;
    if (napping_on_ && napping_on_->exchange(Nap::awake) != Nap::awake)
      os::futex_wake(*napping_on_);
  }

  /// In a WaitGroup: whether signal() was called for this reader. Clear the group's wakeup first.
  [[nodiscard]] bool take_signal() const {
    return signalled_in_group_ && signalled_in_group_.exchange(false);
  }

  // The rest is for a reader that is in no group.

  /// Waits on the page's futex while it is Nap::napping, unless signal() came since the last wait.
  void nap(PageHeader& page, Deadline deadline) const {
    std::atomic<uint32_t>& word = page.consumer_napping;
    Lock lock(mutex_);
    if (std::exchange(signalled_, false)) return;
    napping_on_ = &word;
    lock.unlock();
    os::futex_wait(word, Nap::napping, deadline);
    // The offer is microseconds away, so spin, unless this thread has just preempted the producer.
    // Yielding would not help: on a busy core it costs a whole time slice.
    if (word == Nap::alerted && page.producer_core != os::current_core()) {
      spin_until(Deadline(alerted_spin), [&] { return word != Nap::alerted; });
    }
    lock.lock();
    napping_on_ = nullptr;
  }

  void clear() const noexcept { descriptor_->clear(); }
  [[nodiscard]] int fd() const noexcept { return descriptor_->fd(); }

 private:
  const GroupMember member_;
  mutable std::atomic<bool> signalled_in_group_ = false;
  std::optional<os::Wakeup> descriptor_;
  mutable Mutex mutex_;  // Innermost.
  mutable bool signalled_ GUARDED_BY(mutex_) = false;
  mutable std::atomic<uint32_t>* napping_on_ GUARDED_BY(mutex_) = nullptr;
};

/// How a consumer's reader and its ConnectionTask wake each other.
struct Wakeups {
  explicit Wakeups(GroupMember member = {}) : reader(std::move(member)) {}

  ReaderWakeup reader;
  os::Task connection_task{os::Pool::link};
};

}  // namespace cudaring::link
