// Waiting primitives: wrappers of poll, futex, eventfd, timerfd and epoll.
#pragma once

#include <poll.h>

#include <atomic>
#include <span>
#include <vector>

#include "base/deadline.hpp"
#include "os/fd.hpp"

namespace cudaring::os {

/// Sleeps until a descriptor is ready, a signal arrives or the deadline passes.
void wait(std::span<pollfd> fds, Deadline deadline);

/// Sleeps while a word in shared memory is `value`, at most until `deadline`, which must be finite.
void futex_wait(std::atomic<uint32_t>& word, uint32_t value, Deadline deadline) noexcept;
void futex_wake(std::atomic<uint32_t>& word) noexcept;

/// The CPU that runs this thread just now.
uint32_t current_core() noexcept;

/// Lets one thread of this process wake another.
class Wakeup {
 public:
  Wakeup();
  void signal() const noexcept;
  void clear() const noexcept;
  [[nodiscard]] int fd() const noexcept { return fd_.get(); }

  /// Sleeps until signal(), the deadline, or `events` or a hang-up on `other`. Clears the signal,
  /// and returns poll()'s revents for `other`.
  short sleep(Deadline deadline, int other = -1, short events = POLLIN) const;

 private:
  Fd fd_;
};

/// Becomes readable a given time from now, and stays so until it is cleared or started again.
class Timer {
 public:
  Timer();
  void start(Timeout delay) const;
  void clear() const noexcept;
  [[nodiscard]] int fd() const noexcept { return fd_.get(); }

 private:
  Fd fd_;
};

/// An epoll set: one descriptor that is readable while any of its members is.
class ReadySet {
 public:
  ReadySet();

  /// `tag` is how a wait reports this descriptor.
  void add(int fd, uint32_t tag) const;
  /// Like add(), but edge-triggered: reported once each time that new data arrives.
  void add_edge_triggered(int fd, uint32_t tag) const;
  /// Reports `fd` once, when it has these poll() events or hangs up. It may be in the set already.
  void watch_once(int fd, short events, uint64_t tag) const;
  void remove(int fd) const noexcept;

  /// For up to four descriptors whose tags are single bits. Returns the readable descriptors' tags
  /// ORed together, or 0 after a signal or at the deadline.
  [[nodiscard]] uint32_t wait(Deadline deadline) const;

  /// For any number. Replaces `tags` with those of up to `most` readable descriptors, sorted.
  void list_readable(size_t most, std::vector<uint32_t>& tags) const;

  /// Sleeps until there are tags to report, and returns the part of `buffer` that has them.
  [[nodiscard]] std::span<const uint64_t> wait_for_tags(std::span<uint64_t, 64> buffer) const;

  [[nodiscard]] int fd() const noexcept { return fd_.get(); }

 private:
  Fd fd_;
};

}  // namespace cudaring::os
