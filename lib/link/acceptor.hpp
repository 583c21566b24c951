#pragma once

#include <poll.h>

#include <deque>
#include <functional>
#include <span>
#include <vector>

#include "link/event_queue.hpp"
#include "link/messages.hpp"
#include "link/peer.hpp"
#include "os/endpoint.hpp"

namespace cudaring::link {

/// The producer's half of the handshake, for a ring of any kind. It listens, reads each new peer's
/// Hello and checks its protocol version. Only the control task may use it.
class Acceptor {
 public:
  /// Answers a Hello. It moves the socket away to keep the connection, or throws to refuse it.
  using Answer = std::function<void(os::Socket&, const Hello&)>;

  /// @param listens False for a private ring, whose consumer connected to another.
  Acceptor(const os::Address& address, bool listens, mode_t permissions, EventQueue& events,
           Answer answer);

  void set_permissions(mode_t permissions) {
    if (endpoint_) endpoint_->set_permissions(permissions);
  }

  /// Appends its descriptors to those of the task's next poll, and gives that poll's deadline.
  [[nodiscard]] Deadline prepare_poll(std::vector<pollfd>& fds);

  /// Handles the result of the poll. `fds` are the entries that prepare_poll() appended.
  void handle_poll(std::span<const pollfd> fds);

 private:
  /// A peer that has connected, and has not sent its Hello yet.
  struct Newcomer {
    os::Socket socket;
    Deadline deadline;
  };

  void accept_newcomers(os::Listener& listener);
  bool greet(os::Socket& socket);
  void refuse(const os::Socket& socket, const Error& reason);

  const std::string printable_address_;
  EventQueue& events_;
  const Answer answer_;
  std::optional<os::Endpoint> endpoint_;
  std::deque<Newcomer> newcomers_;
  Deadline accept_again_{Timeout(0)};
  Deadline warn_again_{Timeout(0)};
};

/// Tells a peer why it is about to be disconnected, if its socket has room.
void send_refusal(const os::Socket& socket, const Error& reason);

/// Throws the error to refuse the peer with, unless the Hello is valid and asks for `role`.
void check_hello(const Hello& hello, Role role, bool allow_lossless);

/// Owns a new consumer's page and doorbell until their descriptors have been sent.
class Invitation {
 public:
  explicit Invitation(size_t page_bytes);

  /// The producer's end. Call it once.
  [[nodiscard]] ProducerDoorbell take_doorbell();

  /// Sends the Welcome with the current clock readings, and moves the socket to `peer`. Returns the
  /// number of descriptors sent, which is 0 if the consumer has disconnected.
  size_t send(Welcome welcome, int ring_fd, os::Socket& socket, Peer& peer) const;

 private:
  os::SharedMemory page_;
  std::pair<os::Doorbell, os::Fd> doorbell_ = os::Doorbell::make();
};

}  // namespace cudaring::link
