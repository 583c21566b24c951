#include "os/file_watch.hpp"

#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/mutex.hpp"
#include "os/fork.hpp"

namespace cudaring::os {

/// One for the whole process, since closing an inotify instance takes milliseconds.
struct FileWatch::Shared {
  const ForkWitness fork;
  Mutex mutex;
  Fd inotify GUARDED_BY(mutex);
  std::vector<const Wakeup*> wakeups GUARDED_BY(mutex);
};

FileWatch::FileWatch(const std::filesystem::path& file, const Wakeup& wakeup)
    : shared_(of_this_process<Shared>()), wakeup_(wakeup) {
  const Lock lock(shared_.mutex);
  shared_.wakeups.push_back(&wakeup_);
  if (!shared_.inotify) shared_.inotify = Fd(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  // Deleting a file that is in use changes only its link count, which is an attribute. The kernel
  // drops the watch once the file is gone.
  if (inotify_add_watch(shared_.inotify.get(), file.c_str(), IN_ATTRIB | IN_MOVE_SELF) >= 0) {
    fd_ = shared_.inotify.get();
  }
}

FileWatch::~FileWatch() {
  const Lock lock(shared_.mutex);
  shared_.wakeups.erase(std::ranges::find(shared_.wakeups, &wakeup_));
}

void FileWatch::dispatch() const {
  std::array<char, 4096> events;
  if (read(fd_, events.data(), events.size()) <= 0) return;
  const Lock lock(shared_.mutex);
  for (const Wakeup* const wakeup : shared_.wakeups) wakeup->signal();
}

}  // namespace cudaring::os
