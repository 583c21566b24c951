#include "os/fd.hpp"

#include <pthread.h>
#include <unistd.h>

#include <mutex>
#include <vector>

#include "base/fail.hpp"

namespace cudaring::os {
namespace {

struct Guarded {
  std::mutex mutex;
  std::vector<int> fds;
};

Guarded& guarded();

void close_in_child() {
  for (const int fd : guarded().fds) close(fd);
  guarded().fds.clear();
  guarded().mutex.unlock();
}

Guarded& guarded() {
  // Never destroyed: a descriptor may be closed during exit.
  static Guarded* const instance = [] {
    pthread_atfork([] { guarded().mutex.lock(); }, [] { guarded().mutex.unlock(); },
                   close_in_child);
    return new Guarded;
  }();
  return *instance;
}

}  // namespace

Fd::~Fd() {
  if (fork_.is_copy()) return;
  if (guarded_) {
    const std::scoped_lock lock(guarded().mutex);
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
  const std::scoped_lock lock(guarded().mutex);
  guarded().fds.push_back(fd_);
  guarded_ = true;
}

}  // namespace cudaring::os
