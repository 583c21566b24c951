#include "os/listener.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <thread>

#include "base/deadline.hpp"
#include "base/fail.hpp"
#include "base/probe.hpp"

namespace cudaring::os {
namespace {

using namespace std::chrono_literals;

[[noreturn]] void cannot_listen(const std::string& path, std::string_view why) {
  fail(ErrorCode::address, "Cannot listen on ", path, ": ", why);
}

[[noreturn]] void cannot_listen(const std::string& path, int error) {
  cannot_listen(path, concat(std::generic_category().message(error),
                             ". Choose an address in a folder that this user can write"));
}

/// Producers hold this from looking at an address until they listen on it. Otherwise two that found
/// the same stale socket could each remove the other's new one. Empty if it cannot be had.
Fd lock_folder(const std::filesystem::path& folder) {
  Fd fd(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!fd) return {};
  fd.close_in_forked_children();
  const Deadline deadline(500ms);
  while (flock(fd.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK || deadline.passed()) return {};
    std::this_thread::sleep_for(1ms);
  }
  return fd;
}

void remove_if_stale(const std::string& path, bool folder_locked) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) return;
  if (!S_ISSOCK(status.st_mode)) {
    cannot_listen(path, "it exists and is not a socket. Remove it, or choose another address");
  }
  switch (const int error = Socket::open().connect(path)) {
    case ENOENT: return;
    case ECONNREFUSED: break;
    case 0:
    case EAGAIN:
      cannot_listen(path, "another producer is live there. Stop it, or choose another address");
    case EPROTOTYPE:
      cannot_listen(path,
                    "another program, such as nvcodec's cudaipcsink, is live there. Stop it, or "
                    "choose another address");
    default: cannot_listen(path, error);
  }
  if (!folder_locked) {
    cannot_listen(path,
                  "a stale socket is there, and its folder cannot be locked to replace it safely. "
                  "Remove the socket");
  }
  probe::step("producer.found-stale-socket");
  if (unlink(path.c_str()) != 0 && errno != ENOENT) cannot_listen(path, errno);
}

}  // namespace

FileId FileId::of(const std::string& path) noexcept {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? FileId{status.st_dev, status.st_ino} : FileId{};
}

Listener::Listener(const std::string& path, mode_t permissions) : socket_(Socket::open()) {
  const sockaddr_un address = socket_address(path);
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(path, error);
  if (!error) std::filesystem::create_directories(absolute.parent_path(), error);
  if (error) cannot_listen(path, error.value());
  absolute_path_ = absolute;

  const Fd lock = lock_folder(absolute.parent_path());
  remove_if_stale(path, static_cast<bool>(lock));
  if (bind(fd(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    cannot_listen(path, errno);
  }
  probe::step("producer.bound");

  // Nobody can connect before listen(), so the umask's mode never lets anyone in.
  if (chmod(path.c_str(), permissions) != 0 || listen(fd(), SOMAXCONN) != 0) {
    const int number = errno;
    unlink(path.c_str());
    cannot_listen(path, number);
  }
  file_ = FileId::of(path);
  spare_ = Fd(eventfd(0, EFD_CLOEXEC));
}

Listener::~Listener() {
  // The socket still listens here, so no other producer can be replacing it.
  if (FileId::of(absolute_path_) == file_) unlink(absolute_path_.c_str());
}

std::optional<Listener::Arrival> Listener::accept() {
  const auto next = [&] {
    return Fd(accept4(fd(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  };
  if (!spare_) spare_ = Fd(eventfd(0, EFD_CLOEXEC));
  if (Fd accepted = next()) return Arrival{Socket(std::move(accepted))};
  if (errno != EMFILE && errno != ENFILE) return std::nullopt;

  spare_ = {};
  if (Fd accepted = next()) return Arrival{Socket(std::move(accepted)), true};
  return std::nullopt;
}

}  // namespace cudaring::os
