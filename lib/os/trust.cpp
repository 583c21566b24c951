#include "os/trust.hpp"

#include <pwd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <sstream>

#include "base/fail.hpp"

namespace cudaring::os {
namespace {

constexpr const char* trusted_users = "CUDARING_TRUSTED_USERS";

uid_t user_named(const std::string& name) {
  uid_t number = 0;
  const char* const end = name.data() + name.size();
  if (const auto [stop, error] = std::from_chars(name.data(), end, number);
      error == std::errc() && stop == end) {
    return number;
  }
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> strings(size_t{16} << 10);
  getpwnam_r(name.c_str(), &entry, strings.data(), strings.size(), &found);
  if (!found) {
    fail(ErrorCode::invalid_argument,
         "{} has \"{}\", and there is no such user. Give names or numbers, with commas between",
         trusted_users, name);
  }
  return found->pw_uid;
}

/// Whether the producer lets this process in by a group that the two share, and keeps others out.
bool is_shared_by_group(const Address& address) {
  struct stat file{};
  return stat(address.path().c_str(), &file) == 0 && (file.st_mode & S_IWOTH) == 0 &&
         (file.st_mode & S_IWGRP) != 0 &&
         (file.st_gid == getegid() || group_member(file.st_gid) != 0);
}

}  // namespace

Trust::Trust() : users_{0, geteuid()} {
  const char* const listed = secure_getenv(trusted_users);
  std::istringstream names(listed ? listed : "");
  for (std::string name; std::getline(names, name, ',');) users_.push_back(user_named(name));
}

void Trust::check(const Address& address, const Socket& socket) const {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket.fd(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) fail_errno("getsockopt");
  if (std::ranges::count(users_, peer.uid) > 0) return;

  std::error_code gone;
  // If the address is a symbolic link, another user could have made the link or its target.
  for (const auto& path :
       {address.path(), std::filesystem::weakly_canonical(address.path(), gone)}) {
    struct stat folder{};
    if (stat(path.parent_path().c_str(), &folder) == 0) {
      if ((folder.st_mode & S_IWOTH) == 0 || folder.st_uid == peer.uid) continue;
      // The sticky bit marks a folder for all of a machine's users, who may well have one group.
      // Without it, this is a volume such as Kubernetes' emptyDir.
      if ((folder.st_mode & S_ISVTX) == 0 && is_shared_by_group(address)) continue;
    }
    fail(ErrorCode::address,
         "Not trusted: the producer at {} runs as user {}, in a folder that anyone can write. Use "
         "a folder that only the producer can write, or set {}={}",
         address.text(), peer.uid, trusted_users, peer.uid);
  }
}

}  // namespace cudaring::os
