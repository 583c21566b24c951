#include "os/file_watch.hpp"

#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

#include "base/mutex.hpp"
#include "os/fork.hpp"

namespace cudaring::os {

/// One for the whole process, since closing an inotify instance takes milliseconds.
struct FileWatch::Shared {
  const ForkWitness fork;
  Mutex mutex;
  Fd inotify GUARDED_BY(mutex);
  std::multimap<int, const FileWatch*> watches GUARDED_BY(mutex);  // By their ids.
  const FileWatch* poller GUARDED_BY(mutex) = nullptr;
};

FileWatch::FileWatch(const std::filesystem::path& file, const Wakeup& wakeup)
    : shared_(of_this_process<Shared>()), wakeup_(wakeup) {
  const Lock lock(shared_.mutex);
  if (!shared_.inotify) shared_.inotify = Fd(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  // Deleting a file that is in use changes only its link count, which is an attribute. The kernel
  // drops the watch once the file is gone.
  id_ = inotify_add_watch(shared_.inotify.get(), file.c_str(), IN_ATTRIB | IN_MOVE_SELF);
  if (!is_active()) return;
  shared_.watches.emplace(id_, this);
  if (!shared_.poller) shared_.poller = this;
}

FileWatch::~FileWatch() {
  const Lock lock(shared_.mutex);
  std::erase_if(shared_.watches, [&](const auto& entry) { return entry.second == this; });
  if (shared_.poller != this) return;
  shared_.poller = shared_.watches.empty() ? nullptr : shared_.watches.begin()->second;
  if (shared_.poller) shared_.poller->wakeup_.signal();
}

int FileWatch::fd() const {
  const Lock lock(shared_.mutex);
  return shared_.poller == this ? shared_.inotify.get() : -1;
}

void FileWatch::dispatch() const {
  const Lock lock(shared_.mutex);
  std::array<std::byte, 4096> events;
  const ssize_t bytes = read(shared_.inotify.get(), events.data(), events.size());
  inotify_event event{};
  for (ssize_t at = 0; at < bytes; at += ssize_t(sizeof(event) + event.len)) {
    std::memcpy(&event, &events[at], sizeof(event));
    auto [first, last] = (event.mask & IN_Q_OVERFLOW) != 0
                             ? std::pair(shared_.watches.begin(), shared_.watches.end())
                             : shared_.watches.equal_range(event.wd);
    for (; first != last; ++first) first->second->wakeup_.signal();
  }
}

}  // namespace cudaring::os
