#include "os/tracked_memory.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

namespace cudaring::os {

Fd TrackedMemory::open_for_reader() {
  // Without O_NONBLOCK, a reader that has taken a lease on the file could block this open().
  const std::string path = fmt::format("/proc/self/fd/{}", fd.get());
  Fd own(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (own && flock(own.get(), LOCK_SH | LOCK_NB) == 0) return own;
  has_untracked_reader_ = true;
  return {};
}

bool TrackedMemory::has_readers() const {
  return has_untracked_reader_ || flock(fd.get(), LOCK_EX | LOCK_NB) != 0 ||
         flock(fd.get(), LOCK_UN) != 0;
}

}  // namespace cudaring::os
