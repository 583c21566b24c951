#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "os/address.hpp"

namespace cudaring::os {

/// Identifies the file at a path. A socket file's id is not reused while the socket is open.
struct FileId {
  dev_t device = 0;
  ino_t inode = 0;

  /// All zero where there is no such file.
  static FileId of(const std::filesystem::path& path) noexcept;
  bool operator==(const FileId&) const = default;
};

/// Owns an address: claims the path, accepts connections on it, and removes it again.
class Listener {
 public:
  /// Makes missing folders, and reclaims a socket on which nobody listens. If it throws, it has
  /// left nothing behind.
  Listener(Address address, mode_t permissions);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  struct Arrival {
    Socket socket;
    /// The process is out of descriptors. A spare one was closed so that the peer can be told so,
    /// and `socket` has to be closed before the next accept().
    bool on_last_descriptor = false;
  };
  std::optional<Arrival> accept();

  /// False once the socket's file has been deleted, moved or replaced.
  [[nodiscard]] bool reachable() const noexcept { return FileId::of(address_.path()) == file_; }

  [[nodiscard]] int fd() const noexcept { return socket_.fd(); }

 private:
  void claim(mode_t permissions);

  Address address_;
  Socket socket_;
  Fd spare_;
  FileId file_;
};

}  // namespace cudaring::os
