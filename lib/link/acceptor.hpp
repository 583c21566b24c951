#pragma once

#include <deque>
#include <functional>
#include <span>
#include <vector>

#include "link/event_queue.hpp"
#include "link/messages.hpp"
#include "link/peer.hpp"
#include "os/endpoint.hpp"

namespace cudaring::link {

/// The producer's half of the handshake, for a ring of any kind. It listens, reads each newcomer's
/// Hello and checks its protocol version. For one thread, which does the polling.
class Acceptor {
 public:
  /// Answers a Hello. It moves the socket away to keep the connection, or throws to refuse it.
  using Answer = std::function<void(os::Socket&, const Hello&)>;

  Acceptor(const os::Address& address, mode_t permissions, EventQueue& events, Answer answer);

  void set_permissions(mode_t permissions) { endpoint_.set_permissions(permissions); }

  /// Appends its descriptors to those of the thread's next poll, and gives that poll's deadline.
  [[nodiscard]] Deadline prepare_poll(std::vector<pollfd>& fds);

  /// Deals with the result of that poll. `fds` are the ones that it appended.
  void handle_poll(std::span<const pollfd> fds);

 private:
  /// A peer that has connected, and is yet to say hello.
  struct Newcomer {
    os::Socket socket;
    Deadline deadline;
  };

  void accept_newcomers();
  bool greet(os::Socket& socket);
  void refuse(const os::Socket& socket, const Error& reason);

  const std::string printable_address_;
  EventQueue& events_;
  const Answer answer_;
  os::Endpoint endpoint_;
  std::deque<Newcomer> newcomers_;
  Deadline accept_again_{Timeout(0)};
  Deadline warn_again_{Timeout(0)};
};

/// Tells a peer why it is about to be hung up on, if its socket has room.
void send_refusal(const os::Socket& socket, const Error& reason);

/// Throws the refusal, unless the Hello is one that a ring with consumers of that role admits.
void check_hello(const Hello& hello, Role role, bool allow_lossless);

/// A newcomer's page and doorbell, until it has been sent its ends of them.
class Invitation {
 public:
  explicit Invitation(size_t page_bytes);

  /// The producer's end. Call it once.
  [[nodiscard]] ProducerDoorbell take_doorbell();

  /// Sends the Welcome, with the time, and moves the socket to `peer`. Gives how many descriptors
  /// it has sent, which is 0 if the consumer has gone.
  size_t send(Welcome welcome, int ring_fd, os::Socket& socket, Peer& peer) const;

 private:
  os::SharedMemory page_;
  std::pair<os::Doorbell, os::Fd> doorbell_ = os::Doorbell::make();
};

}  // namespace cudaring::link
