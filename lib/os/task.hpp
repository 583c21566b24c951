// Background work that shares a few threads, however many rings the process has. See "Threads" in
// docs/internals/architecture.md.
#pragma once

#include <poll.h>

#include <cstdint>
#include <functional>

#include "base/deadline.hpp"

namespace cudaring::os {

/// The threads on which a task runs. A process has one pool of each kind, and they share nothing.
enum class Pool : uint8_t {
  link,  ///< Makes no CUDA call and runs no on_event, so it can always unblock a stream.
  work,  ///< May call CUDA and the application.
  gpu,   ///< Follows GPU work, and frees GPU memory.
};

class ThreadPool;

/// Takes the place of a thread that mostly sleeps. Its work is done in turns, one at a time, each
/// on any thread of its pool. A turn does what is due and returns, where a thread would sleep.
///
/// A turn that blocks all the same, in the driver or the application, holds up its own task. The
/// others get a new thread. A task may be given a turn with nothing to do. Thread-safe.
class Task {
 public:
  /// Returns when the next turn is due, unless signal() or watch() brings one sooner.
  using Turn = std::function<Deadline()>;

  explicit Task(Pool pool);
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;

  /// Call it once. The first turn is due at once. The pool keeps `turn` until finish(). If a turn
  /// can destroy the task's owner, as a callback can, `turn` has to keep that owner alive.
  void start(Turn turn) const;

  /// Asks for a turn that starts after this call. It does nothing unless the task has started and
  /// not finished.
  void signal() const noexcept { signal_by(Deadline(Timeout(0))); }
  void signal_by(Deadline deadline) const noexcept;

  /// Asks for one turn when `fd` has these poll() events, or hangs up. So that turn has to watch
  /// again. A descriptor may be closed at any time, and belongs to the last task that watched it.
  void watch(int fd, short events = POLLIN) const;

  /// Ends the task, and waits for a running turn, unless that turn is the caller. Any number of
  /// threads may call it.
  void finish() const noexcept;

  /// For a turn: false if only the last turn's deadline has brought it. Every watch still stands.
  [[nodiscard]] bool was_woken() const;

  /// Whether the caller is in one of this task's turns.
  [[nodiscard]] bool is_current() const noexcept;

 private:
  ThreadPool& pool_;
  const uint64_t id_;
};

}  // namespace cudaring::os
