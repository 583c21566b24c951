#pragma once

#include <filesystem>

#include "os/wait.hpp"

namespace cudaring::os {

/// Signals a wake-up when a file may have been deleted or moved.
///
/// A user has only 128 inotify instances, so all watches of a process share one. Each owner of a
/// watch polls fd(), and the first to see an event calls dispatch(), which wakes them all.
class FileWatch {
 public:
  FileWatch(const std::filesystem::path& file, const Wakeup& wakeup);
  FileWatch(const FileWatch&) = delete;
  FileWatch& operator=(const FileWatch&) = delete;
  ~FileWatch();

  /// -1 if the system had no watch to give. The owner then has to look at the file now and then.
  [[nodiscard]] int fd() const noexcept { return fd_; }

  void dispatch() const;

 private:
  struct Shared;
  Shared& shared_;
  const Wakeup& wakeup_;
  int fd_ = -1;
};

}  // namespace cudaring::os
