// The steps of admitting a consumer that are the same for every kind of ring.
#pragma once

#include "link/peer.hpp"
#include "link/messages.hpp"

namespace cudaring::control {

/// Throws the refusal, unless the Hello is one that a ring with consumers of that role admits.
void check_hello(const ring::Hello& hello, ring::Role role, bool allow_lossless);

/// A newcomer's page and doorbell, until it has been sent its ends of them.
class Invitation {
 public:
  explicit Invitation(size_t page_bytes);

  /// The producer's end. Call it once.
  [[nodiscard]] ProducerDoorbell take_doorbell();

  /// Sends the Welcome, with the time, and moves the socket to `peer`. Gives how many descriptors
  /// it has sent, which is 0 if the consumer has gone.
  size_t send(ring::Welcome welcome, int ring_fd, os::Socket& socket, Peer& peer) const;

 private:
  os::SharedMemory page_;
  std::pair<os::Doorbell, os::Fd> doorbell_ = os::Doorbell::make();
};

}  // namespace cudaring::control
