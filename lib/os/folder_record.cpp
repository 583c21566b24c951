#include "os/folder_record.hpp"

#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>

#include "base/fail.hpp"

namespace cudaring::os {

void FolderRecord::Folder::read_from(const std::filesystem::path& place) {
  if (stat(place.c_str(), &status) != 0) return;
  access_lists.clear();
  for (const char* const name : {"system.posix_acl_access", "system.posix_acl_default"}) {
    std::string list(std::max<ssize_t>(getxattr(place.c_str(), name, nullptr, 0), 0), '\0');
    if (!list.empty() && getxattr(place.c_str(), name, list.data(), list.size()) > 0)
      access_lists[name] = std::move(list);
  }
}

void FolderRecord::Folder::make() const {
  // The folder stays private until its owner, group and ACLs are set.
  if (mkdir(path.c_str(), S_IRWXU) != 0) {
    const int error = errno;
    struct stat now{};
    if (stat(path.c_str(), &now) != 0) {
      fail(ErrorCode::address, "Cannot make {} again: {}", path.string(),
           std::generic_category().message(error));
    }
    const bool is_the_same = now.st_dev == status.st_dev && now.st_ino == status.st_ino;
    if (is_the_same || now.st_uid == status.st_uid || now.st_uid == geteuid() || now.st_uid == 0)
      return;
    fail(ErrorCode::address, "User {} has made a folder in the place of {}. Remove it", now.st_uid,
         path.string());
  }
  // Only root can change the owner, but any user can set one of their own groups.
  bool has_its_group = chown(path.c_str(), status.st_uid, status.st_gid) == 0 ||
                       chown(path.c_str(), geteuid(), status.st_gid) == 0;
  for (const auto& [name, list] : access_lists)
    has_its_group &= setxattr(path.c_str(), name, list.data(), list.size(), 0) == 0;
  const mode_t withheld = has_its_group ? 0 : S_IRWXG;
  if (chmod(path.c_str(), status.st_mode & ALLPERMS & ~withheld) != 0) fail_errno("chmod");
}

FolderRecord::FolderRecord(const std::filesystem::path& folder)
    : innermost_(open(folder.c_str(), O_PATH | O_CLOEXEC)) {
  std::filesystem::path path;
  for (const auto& name : folder) {
    path /= name;
    folders_.emplace_back(Folder{path}).read_from(path);
  }
}

void FolderRecord::restore() {
  if (innermost_) folders_.back().read_from(fmt::format("/proc/self/fd/{}", innermost_.get()));
  for (const Folder& folder : folders_) folder.make();
}

}  // namespace cudaring::os
