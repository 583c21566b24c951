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

[[noreturn]] void cannot_listen(const Address& address, std::string_view why) {
  fail(ErrorCode::address, "Cannot listen on {}: {}", address.text(), why);
}

[[noreturn]] void cannot_listen(const Address& address, int error) {
  const bool is_forbidden = error == EACCES || error == EPERM || error == EROFS;
  cannot_listen(
      address,
      explain_errno(error) +
          (is_forbidden ? ". Choose an address in a folder that this user can write" : ""));
}

/// A producer holds this lock from checking an address until it listens. Otherwise two that found
/// the same stale socket could each remove the other's new one. Returns an empty Fd on failure.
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

void remove_if_stale(const Address& address, bool folder_locked) {
  struct stat status{};
  if (lstat(address.path().c_str(), &status) != 0) return;
  if (!S_ISSOCK(status.st_mode)) {
    cannot_listen(address, "it exists and is not a socket. Remove it, or choose another address");
  }
  switch (const int error = address.connect(Socket::open())) {
    case ENOENT: return;
    case ECONNREFUSED: break;
    case 0:
    case EAGAIN:
      cannot_listen(address, "another producer is live there. Stop it, or choose another address");
    case EPROTOTYPE:
      cannot_listen(address,
                    "another program, such as nvcodec's cudaipcsink, is live there. Stop it, or "
                    "choose another address");
    default: cannot_listen(address, error);
  }
  if (!folder_locked) {
    cannot_listen(address,
                  "a stale socket is there, and its folder cannot be locked to replace it safely. "
                  "Remove the socket");
  }
  probe::step("producer.found-stale-socket");
  if (unlink(address.path().c_str()) != 0 && errno != ENOENT) cannot_listen(address, errno);
}

/// The folders that `file` needs and that do not exist, the innermost first.
std::vector<std::filesystem::path> missing_folders(const std::filesystem::path& file) {
  std::vector<std::filesystem::path> folders;
  for (auto folder = file.parent_path(); access(folder.c_str(), F_OK) != 0 && errno == ENOENT;
       folder = folder.parent_path()) {
    folders.push_back(folder);
  }
  return folders;
}

}  // namespace

FileId FileId::of(const std::filesystem::path& path) noexcept {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? FileId{status.st_dev, status.st_ino} : FileId{};
}

Listener::Listener(Address address, mode_t permissions)
    : address_(std::move(address)), socket_(Socket::open()) {
  const auto new_folders = missing_folders(address_.path());
  try {
    claim(permissions);
  } catch (...) {
    for (const auto& folder : new_folders) rmdir(folder.c_str());
    throw;
  }
  spare_ = Fd(eventfd(0, EFD_CLOEXEC));
}

void Listener::claim(mode_t permissions) {
  const std::filesystem::path& path = address_.path();
  std::error_code error;
  std::filesystem::create_directories(path.parent_path(), error);
  if (error) cannot_listen(address_, error.value());

  const Fd lock = lock_folder(path.parent_path());
  remove_if_stale(address_, static_cast<bool>(lock));
  if (const int number = address_.bind(socket_)) cannot_listen(address_, number);
  file_ = FileId::of(path);
  probe::step("producer.bound");

  // Nobody can connect before listen(), so the umask's mode never lets anyone in.
  if (chmod(path.c_str(), permissions) != 0 || listen(fd(), SOMAXCONN) != 0) {
    const int number = errno;
    unlink(path.c_str());
    cannot_listen(address_, number);
  }
}

Listener::~Listener() {
  // The socket still listens here, so no other producer can be replacing it.
  if (reachable()) unlink(address_.path().c_str());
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
