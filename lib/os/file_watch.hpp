#pragma once

#include <filesystem>

#include "os/wait.hpp"

namespace cudaring::os {

/// Signals a wake-up when a file may have been deleted or moved.
///
/// A user has only 128 inotify instances, so all watches of a process share one. One watch's owner
/// polls it for all, so that an event wakes two threads and not every ring's thread.
class FileWatch {
 public:
  FileWatch(const std::filesystem::path& file, const Wakeup& wakeup);
  FileWatch(const FileWatch&) = delete;
  FileWatch& operator=(const FileWatch&) = delete;
  ~FileWatch();

  /// False if inotify could not add the watch. The owner then has to check the file periodically.
  [[nodiscard]] bool is_active() const noexcept { return id_ >= 0; }

  /// The descriptor to poll, or -1 while another watch's owner polls it. The wake-up is signalled
  /// when this result changes.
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
