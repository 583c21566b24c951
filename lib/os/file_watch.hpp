#pragma once

#include <filesystem>

#include "os/task.hpp"

namespace cudaring::os {

/// Signals a task when a file may have been deleted or moved.
///
/// A user has only 128 inotify instances, so all watches of a process share one.
class FileWatch {
 public:
  FileWatch(const std::filesystem::path& file, const Task& owner);
  FileWatch(const FileWatch&) = delete;
  FileWatch& operator=(const FileWatch&) = delete;
  ~FileWatch();

  /// False if inotify could not add the watch. The owner then has to check the file periodically.
  [[nodiscard]] bool is_active() const noexcept { return id_ >= 0; }

 private:
  struct Shared;
  Shared& shared_;
  int id_ = -1;  // inotify's watch descriptor.
  const Task& owner_;
};

}  // namespace cudaring::os
