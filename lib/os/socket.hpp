// Unix sockets that never block.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "cudaring/common.hpp"
#include "os/fd.hpp"

namespace cudaring::os {

struct Datagram {
  std::vector<std::byte> bytes;
  std::vector<Fd> fds;
};

/// One end of a SOCK_SEQPACKET connection.
class Socket {
 public:
  Socket() = default;
  explicit Socket(Fd fd);
  static Socket open();

  /// False, with errno set, if the peer has disconnected or the socket's buffer is full.
  [[nodiscard]] bool send(Bytes bytes, std::span<const int> fds = {}) const;

  /// The next datagram, if one has come. More bytes or descriptors than allowed are a violation.
  [[nodiscard]] std::optional<Datagram> receive(size_t max_bytes, size_t max_fds) const;

  /// Whether the peer has closed its end. What it sent before may still be unread.
  [[nodiscard]] bool hung_up() const;

  /// Whether the peer has read all that was sent to it.
  [[nodiscard]] bool all_read() const;

  /// Enlarges the send buffer as far as the system allows: some hundreds of datagrams, by default.
  void deepen_send_queue() const;

  [[nodiscard]] int fd() const noexcept { return fd_.get(); }

 private:
  Fd fd_;
};

/// One end of a socket pair, over which two processes wake each other. An eventfd would not do:
/// the peer could make writing to it block.
class Doorbell {
 public:
  Doorbell() = default;
  explicit Doorbell(Fd fd);

  /// This process's end, and the one to send to the peer.
  static std::pair<Doorbell, Fd> make();

  void ring() const noexcept;

  /// Reads the pending wake-ups and counts them. Returns nothing once the peer has closed its end.
  [[nodiscard]] std::optional<size_t> answer() const noexcept;

  [[nodiscard]] int fd() const noexcept { return fd_.get(); }

 private:
  Fd fd_;
};

}  // namespace cudaring::os
