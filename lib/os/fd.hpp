#pragma once

#include <string_view>
#include <utility>

#include "os/fork.hpp"

namespace cudaring::os {

/// Owns a file descriptor. A forked child's copy does not close it, since the child may have closed
/// and reused that number.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) noexcept : fd_(fd) {}
  Fd(Fd&& other) noexcept { swap(other); }
  Fd& operator=(Fd&& other) noexcept {
    Fd(std::move(other)).swap(*this);
    return *this;
  }
  ~Fd();

  /// Owns the result of a system call, or throws for it.
  static Fd checked(int result, std::string_view call);

  /// Keeps a forked child from holding this open. A hang-up is the only sign of a peer's death,
  /// and a worker process that inherited the socket would hide it.
  void close_in_forked_children();

  [[nodiscard]] int get() const noexcept { return fd_; }
  explicit operator bool() const noexcept { return fd_ >= 0; }

 private:
  void swap(Fd& other) noexcept {
    std::swap(fd_, other.fd_);
    std::swap(guarded_, other.guarded_);
    std::swap(fork_, other.fork_);
  }

  int fd_ = -1;
  bool guarded_ = false;
  ForkWitness fork_;
};

}  // namespace cudaring::os
