#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "os/fd.hpp"

namespace cudaring::os {

/// Records the owner, mode and ACLs of a folder and its parents, so that they can be recreated.
class FolderRecord {
 public:
  explicit FolderRecord(const std::filesystem::path& folder);

  /// Recreates the deleted folders. Throws if it cannot, or if an untrusted user has recreated one.
  void restore();

 private:
  struct Folder {
    std::filesystem::path path;
    struct stat status{};
    std::map<const char*, std::string> access_lists;  ///< ACLs, by extended attribute name.

    void read_from(const std::filesystem::path& place);
    void make() const;
  };

  std::vector<Folder> folders_;  // The outermost first.
  Fd innermost_;                 // Gives the folder's latest mode, even after it is deleted.
};

}  // namespace cudaring::os
