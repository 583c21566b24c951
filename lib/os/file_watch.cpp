#include "os/file_watch.hpp"

#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

#include "base/mutex.hpp"
#include "os/fd.hpp"
#include "os/fork.hpp"

namespace cudaring::os {

/// One for the whole process, since closing an inotify instance takes milliseconds.
struct FileWatch::Shared {
  /// The reader's turn. Signals the owners of the watches that have events.
  Deadline dispatch();

  const ForkWitness fork;
  Mutex mutex;
  Fd inotify GUARDED_BY(mutex);
  std::multimap<int, const FileWatch*> watches GUARDED_BY(mutex);  // By their ids.
  std::unique_ptr<Task> reader GUARDED_BY(mutex);                  // Null while there is no watch.
};

FileWatch::FileWatch(const std::filesystem::path& file, const Task& owner)
    : shared_(of_this_process<Shared>()), owner_(owner) {
  const Lock lock(shared_.mutex);
  if (!shared_.inotify) shared_.inotify = Fd(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  // Deleting a file that is in use changes only its link count, which is an attribute. The kernel
  // drops the watch once the file is gone.
  id_ = inotify_add_watch(shared_.inotify.get(), file.c_str(), IN_ATTRIB | IN_MOVE_SELF);
  if (!is_active()) return;
  if (!shared_.reader) {
    auto reader = std::make_unique<Task>(Pool::work);
    reader->start([&shared = shared_] { return shared.dispatch(); });
    shared_.reader = std::move(reader);
  }
  shared_.watches.emplace(id_, this);
}

FileWatch::~FileWatch() {
  Lock lock(shared_.mutex);
  std::erase_if(shared_.watches, [&](const auto& entry) { return entry.second == this; });
  const auto unneeded = shared_.watches.empty() ? std::move(shared_.reader) : nullptr;
  lock.unlock();
  if (unneeded) unneeded->finish();
}

Deadline FileWatch::Shared::dispatch() {
  const Lock lock(mutex);
  std::array<std::byte, 4096> events;
  const ssize_t bytes = read(inotify.get(), events.data(), events.size());
  inotify_event event{};
  for (ssize_t at = 0; at < bytes; at += ssize_t(sizeof(event) + event.len)) {
    std::memcpy(&event, &events[at], sizeof(event));
    auto [first, last] = (event.mask & IN_Q_OVERFLOW) != 0
                             ? std::pair(watches.begin(), watches.end())
                             : watches.equal_range(event.wd);
    for (; first != last; ++first) first->second->owner_.signal();
  }
  if (reader) reader->watch(inotify.get());
  return {};
}

}  // namespace cudaring::os
