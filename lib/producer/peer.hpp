#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/fail.hpp"
#include "os/socket.hpp"
#include "producer/slot_sender.hpp"
#include "ring/control/doorbells.hpp"
#include "ring/ledger.hpp"
#include "sync/signaller.hpp"

namespace cudaring::producer {

/// A consumer, as its producer knows it. Any thread may use the public members, which do not change
/// once it is admitted. The rest is the ConsumerSet's.
class Peer {
 public:
  Peer(std::string given_name, control::ProducerDoorbell its_doorbell)
      : name(std::move(given_name)), doorbell(std::move(its_doorbell)) {}
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  ~Peer() {
    if (timeline) never_throw([&] { signaller->keep_until_written(std::move(timeline)); });
  }

  const std::string name;
  const control::ProducerDoorbell doorbell;
  os::Socket socket;

  /// The word of its page to which the GPU writes frame numbers. Only SyncMode::timeline has one.
  std::shared_ptr<sync::TimelineWord> timeline;
  sync::Signaller* signaller = nullptr;  ///< The one that writes that word.

  uint32_t messages_read = 0;  ///< For the control thread alone.

 private:
  friend class ConsumerSet;

  [[nodiscard]] bool gets_frames() const {
    return account_ && !account_->leaving && fault_.empty();
  }
  [[nodiscard]] bool paces() const { return gets_frames() && account_->terms.lossless(); }

  SlotSender slots_{socket};
  ring::Ledger::Account* account_ = nullptr;  // Null once it is removed.
  std::string fault_;                         // Why it is about to be thrown out.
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

}  // namespace cudaring::producer
