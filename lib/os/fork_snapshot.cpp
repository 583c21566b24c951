#include "os/fork_snapshot.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <cstring>
#include <utility>

#include "base/mutex.hpp"

namespace cudaring::os {

struct ForkSnapshot::List {
  static List& get() {
    // Never destroyed: a frame may be released during exit.
    static List* const instance = [] {
      pthread_atfork(copy_before_fork, free_in_parent, replace_in_child);
      return new List;
    }();
    return *instance;
  }

  // The pthread_atfork() handlers. They hold the mutex across the fork.

  static void copy_before_fork() LOCKS_UNCHECKED {
    get().mutex.lock();
    for (ForkSnapshot* one = get().first; one; one = one->next_) {
      one->copy_ =
          mmap(nullptr, one->size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (one->copy_ != MAP_FAILED) std::memcpy(one->copy_, one->data_, one->size_);
    }
  }

  static void free_in_parent() LOCKS_UNCHECKED {
    for (const ForkSnapshot* one = get().first; one; one = one->next_) {
      if (one->copy_ != MAP_FAILED) munmap(one->copy_, one->size_);
    }
    get().mutex.unlock();
  }

  static void replace_in_child() LOCKS_UNCHECKED {
    // The child's copies of frames and slots are never destroyed, so its list starts empty.
    for (const ForkSnapshot* one = std::exchange(get().first, nullptr); one; one = one->next_) {
      const bool replaced = one->copy_ != MAP_FAILED &&
                            mremap(one->copy_, one->size_, one->size_,
                                   MREMAP_MAYMOVE | MREMAP_FIXED, one->data_) != MAP_FAILED;
      if (!replaced) mprotect(one->data_, one->size_, PROT_NONE);
    }
    get().mutex.unlock();
  }

  Mutex mutex;  // Innermost.
  ForkSnapshot* first GUARDED_BY(mutex) = nullptr;
};

ForkSnapshot::ForkSnapshot(std::byte* data, size_t size) : data_(data), size_(size) {
  List& list = List::get();
  const Lock lock(list.mutex);
  next_ = std::exchange(list.first, this);
  if (next_) next_->previous_ = this;
}

ForkSnapshot::~ForkSnapshot() {
  List& list = List::get();
  const Lock lock(list.mutex);
  (previous_ ? previous_->next_ : list.first) = next_;
  if (next_) next_->previous_ = previous_;
}

}  // namespace cudaring::os
