#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "os/fd.hpp"

namespace cudaring::os {

/// Remembers who may use a folder and those above it, so that they can be made again as they were.
class FolderRecord {
 public:
  explicit FolderRecord(const std::filesystem::path& folder);

  /// Makes those that have been deleted. Throws if it cannot, or if a stranger has made one.
  void restore();

 private:
  struct Folder {
    std::filesystem::path path;
    struct stat status{};
    std::map<const char*, std::string> access_lists;  ///< By the names of their attributes.

    void read_from(const std::filesystem::path& place);
    void make() const;
  };

  std::vector<Folder> folders_;  // The outermost first.
  Fd innermost_;                 // Tells that folder's latest mode, even once it is deleted.
};

}  // namespace cudaring::os
