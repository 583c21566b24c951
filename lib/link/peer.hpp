#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "os/socket.hpp"
#include "link/doorbells.hpp"

namespace cudaring::control {

/// When a consumer last took something. It tells no time, so this is when the producer noticed.
class Activity {
 public:
  /// `progress` is any number that changes with each take.
  void note(uint64_t progress) {
    if (std::exchange(progress_, progress) != progress) changed_ns_ = now_ns();
  }
  [[nodiscard]] int64_t idle_ns() const { return now_ns() - changed_ns_; }

 private:
  uint64_t progress_ = 0;
  int64_t changed_ns_ = now_ns();
};

/// A consumer, as the producer of any kind of ring knows it. Each kind has its own subclass. Any
/// thread may use these members, which do not change once it is admitted.
struct Peer {
  Peer(uint64_t its_id, std::string given_name, ProducerDoorbell its_doorbell)
      : id(its_id), name(std::move(given_name)), doorbell(std::move(its_doorbell)) {}
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  virtual ~Peer() = default;

  const uint64_t id;
  const std::string name;
  const ProducerDoorbell doorbell;
  os::Socket socket;
  uint32_t messages_read = 0;  ///< For the control thread alone.
  Activity activity;           ///< For whoever holds the producer's mutex.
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
