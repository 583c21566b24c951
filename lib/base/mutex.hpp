// Mutexes that clang's thread-safety analysis can follow. `tools/dev lint` fails where a member
// that is GUARDED_BY a mutex is used without it. Other compilers ignore the annotations.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "base/deadline.hpp"

#ifdef __clang__
#define THREAD_SAFETY(attribute) __attribute__((attribute))
#else
#define THREAD_SAFETY(attribute)
#endif

/// On a member: only a thread that holds this mutex may use it.
#define GUARDED_BY(mutex) THREAD_SAFETY(guarded_by(mutex))
/// On a function: its caller holds this mutex.
#define REQUIRES(mutex) THREAD_SAFETY(requires_capability(mutex))
/// On a function that locks in a way that the analysis cannot follow. Say why beside it.
#define LOCKS_UNCHECKED THREAD_SAFETY(no_thread_safety_analysis)

namespace cudaring {

/// The time left, but at most an hour: the standard library's timed waits overflow on `forever`.
inline Timeout next_wait_until(Deadline deadline) {
  return std::min<Timeout>(deadline.remaining(), std::chrono::hours(1));
}

class THREAD_SAFETY(capability("mutex")) Mutex {
 public:
  void lock() THREAD_SAFETY(acquire_capability()) { mutex_.lock(); }
  void unlock() THREAD_SAFETY(release_capability()) { mutex_.unlock(); }

  /// Tells the analysis that this mutex is held, in a callback whose caller it cannot see.
  void assume_held() const THREAD_SAFETY(assert_capability()) {}

 private:
  friend class ConditionVariable;
  std::mutex mutex_;
};

/// A mutex that is held for long, so that a caller with a timeout may have to give up on it.
class THREAD_SAFETY(capability("mutex")) TimedMutex {
 public:
  void lock() THREAD_SAFETY(acquire_capability()) { mutex_.lock(); }
  void unlock() THREAD_SAFETY(release_capability()) { mutex_.unlock(); }

  /// Tells the analysis that this mutex is held, in a callback whose caller it cannot see.
  void assume_held() const THREAD_SAFETY(assert_capability()) {}

  /// False if the deadline passed first.
  bool lock_by(Deadline deadline) THREAD_SAFETY(try_acquire_capability(true)) {
    while (!mutex_.try_lock() && !mutex_.try_lock_until(Clock::now() + next_wait_until(deadline))) {
      if (deadline.passed()) return false;
    }
    return true;
  }

 private:
#ifdef __SANITIZE_THREAD__
  // GCC 12's ThreadSanitizer misses a lock that was waited for by the steady clock.
  using Clock = std::chrono::system_clock;
#else
  using Clock = std::chrono::steady_clock;
#endif

  std::timed_mutex mutex_;
};

/// Holds a mutex until the end of the scope, except between unlock() and lock().
template <class AnyMutex>
class THREAD_SAFETY(scoped_lockable) Lock {
 public:
  explicit Lock(AnyMutex& mutex) THREAD_SAFETY(acquire_capability(mutex)) : lock_(mutex) {}
  /// Takes over a mutex that the caller has just locked.
  Lock(AnyMutex& mutex, std::adopt_lock_t adopt) REQUIRES(mutex) : lock_(mutex, adopt) {}
  ~Lock() THREAD_SAFETY(release_capability()) {}

  void lock() THREAD_SAFETY(acquire_capability()) { lock_.lock(); }
  void unlock() THREAD_SAFETY(release_capability()) { lock_.unlock(); }

 private:
  std::unique_lock<AnyMutex> lock_;
};

class ConditionVariable {
 public:
  /// Unlocks the mutex until a notification or the deadline. It may return early, so loop on it.
  void wait(Mutex& mutex, Deadline deadline = {}) REQUIRES(mutex) {
    std::unique_lock lock(mutex.mutex_, std::adopt_lock);
    if (deadline == Deadline()) {
      condition_.wait(lock);
    } else {
      condition_.wait_for(lock, next_wait_until(deadline));
    }
    lock.release();
  }

  void notify_all() noexcept { condition_.notify_all(); }
  void notify_one() noexcept { condition_.notify_one(); }

 private:
  std::condition_variable condition_;
};

}  // namespace cudaring
