#pragma once

#include <filesystem>

#include "os/wait.hpp"

namespace cudaring::os {

/// Signals a wake-up when a file may have been deleted or moved.
///
/// A user has only 128 inotify instances, so all watches of a process share one. The owner of one
/// watch polls it for all, so that an event wakes two threads and not every ring's.
class FileWatch {
 public:
  FileWatch(const std::filesystem::path& file, const Wakeup& wakeup);
  FileWatch(const FileWatch&) = delete;
  FileWatch& operator=(const FileWatch&) = delete;
  ~FileWatch();

  /// False if the system had no watch to give. The owner then has to look at the file now and then.
  [[nodiscard]] bool is_active() const noexcept { return id_ >= 0; }

  /// What to poll, or -1 while another watch's owner does. The wake-up is signalled when it
  /// changes.
  [[nodiscard]] int fd() const;

  /// Call it when fd() is readable. It wakes the owners of the watches that have events.
  void dispatch() const;

 private:
  struct Shared;
  Shared& shared_;
  int id_ = -1;  // inotify's watch descriptor.
  const Wakeup& wakeup_;
};

}  // namespace cudaring::os
