#pragma once

#include <memory>
#include <string>
#include <vector>

#include "os/socket.hpp"
#include "ring/control/doorbells.hpp"

namespace cudaring::control {

/// A consumer, as the producer of any kind of ring knows it. Each kind has its own subclass. Any
/// thread may use these members, which do not change once it is admitted.
struct Peer {
  Peer(std::string given_name, ProducerDoorbell its_doorbell)
      : name(std::move(given_name)), doorbell(std::move(its_doorbell)) {}
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  virtual ~Peer() = default;

  const std::string name;
  const ProducerDoorbell doorbell;
  os::Socket socket;
  uint32_t messages_read = 0;  ///< For the control thread alone.
};

using Peers = std::vector<std::shared_ptr<Peer>>;

/// Why a producer cannot go on just now.
struct Obstacle {
  enum class Kind : uint8_t {
    none,
    queue,        ///< The lossless `peer` has frames to take first, and rings when it takes one.
    socket,       ///< The lossless `peer` cannot be sent the slot yet. Nothing tells when it can.
    interrupted,  ///< `queue` or `socket`, while the application has interrupted all waits.
    stopped,      ///< The producer has been closed, or has failed.
  };

  explicit operator bool() const { return kind != Kind::none; }

  Kind kind = Kind::none;
  std::shared_ptr<Peer> peer;
};

}  // namespace cudaring::control
