#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <memory>

#include "base/fail.hpp"

namespace cudaring::os {

/// Detects whether an object is a forked child's copy. The copy shares the original's pages and
/// address but has none of its threads, so it must not be used, or even destroyed.
class ForkWitness {
 public:
  [[nodiscard]] bool is_copy() const noexcept { return born_after_ != forks_; }

  /// Throws in the copy. Call it before locking: another thread may have held the lock at the fork.
  void check_original(std::string_view what) const {
    if (is_copy()) {
      fail(ErrorCode::closed, "{} does not survive fork(). The child has to get its own", what);
    }
  }

 private:
  static uint32_t count_forks() noexcept {
    [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] { ++forks_; });
    return forks_;
  }

  static inline uint32_t forks_ = 0;  // Changes only in a new child, which has one thread.
  uint32_t born_after_ = count_forks();
};

/// The one `State` of this process, which has a ForkWitness called `fork`. A forked child gets its
/// own. It is never destroyed, so that any thread may use it during exit.
template <class State>
State& of_this_process(auto... arguments) {
  static std::atomic<State*> current = nullptr;
  State* seen = current;
  if (seen && !seen->fork.is_copy()) return *seen;
  auto made = std::make_unique<State>(arguments...);
  return current.compare_exchange_strong(seen, made.get()) ? *made.release() : *seen;
}

/// Leaks a forked child's copy of an object, so that its destructor never runs.
template <class Object>
void abandon(std::unique_ptr<Object>& copy) noexcept {
  [[maybe_unused]] const Object* const left_alone = copy.release();
}

template <class Object>
void abandon(std::shared_ptr<Object>& copy) noexcept {
  std::construct_at(&copy);  // Overwrites the pointer without dropping its reference.
}

}  // namespace cudaring::os
