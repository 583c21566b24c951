#include "os/fd.hpp"

#include <pthread.h>
#include <unistd.h>

#include <vector>

#include "base/fail.hpp"
#include "base/mutex.hpp"

namespace cudaring::os {
namespace {

struct Guarded {
  Mutex mutex;
  std::vector<int> fds GUARDED_BY(mutex);
};

Guarded& guarded();

// The pthread_atfork() handlers. They hold the mutex across the fork.

void lock_before_fork() LOCKS_UNCHECKED {
  guarded().mutex.lock();
}

void unlock_in_parent() LOCKS_UNCHECKED {
  guarded().mutex.unlock();
}

void close_in_child() LOCKS_UNCHECKED {
  for (const int fd : guarded().fds) close(fd);
  guarded().fds.clear();
  guarded().mutex.unlock();
}

Guarded& guarded() {
  // Never destroyed: a descriptor may be closed during exit.
  static Guarded* const instance = [] {
    pthread_atfork(lock_before_fork, unlock_in_parent, close_in_child);
    return new Guarded;
  }();
  return *instance;
}

}  // namespace

Fd::~Fd() {
  if (fork_.is_copy()) return;
  if (guarded_) {
    const Lock lock(guarded().mutex);
    std::erase(guarded().fds, fd_);
    close(fd_);
  } else if (fd_ >= 0) {
    close(fd_);
  }
}

Fd Fd::checked(int result, std::string_view call) {
  if (result < 0) fail_errno(call);
  return Fd(result);
}

void Fd::close_in_forked_children() {
  const Lock lock(guarded().mutex);
  guarded().fds.push_back(fd_);
  guarded_ = true;
}

}  // namespace cudaring::os
