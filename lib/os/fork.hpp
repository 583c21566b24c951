#pragma once

#include <pthread.h>

#include <cstdint>
#include <memory>

namespace cudaring::os {

/// Tells an object from the copy of it that fork() makes. The copy shares the original's pages and
/// address but has none of its threads, so it has to be left alone, and not even destroyed.
class ForkWitness {
 public:
  [[nodiscard]] bool is_copy() const noexcept { return born_after_ != forks_; }

 private:
  static uint32_t count_forks() noexcept {
    [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] { ++forks_; });
    return forks_;
  }

  static inline uint32_t forks_ = 0;  // Changes only in a new child, which has one thread.
  uint32_t born_after_ = count_forks();
};

/// Lets go of such a copy without destroying it.
template <class Object>
void abandon(std::unique_ptr<Object>& copy) noexcept {
  [[maybe_unused]] const Object* const left_alone = copy.release();
}

}  // namespace cudaring::os
