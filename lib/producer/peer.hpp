#pragma once

#include <memory>
#include <string>
#include <vector>

#include "os/shared_memory.hpp"
#include "os/socket.hpp"
#include "producer/slot_sender.hpp"
#include "ring/ledger.hpp"
#include "sync/signaller.hpp"

namespace cudaring::producer {

/// A consumer, as its producer knows it. What can change is guarded by the state's mutex.
struct Peer {
  Peer() = default;
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  ~Peer();

  /// Whether it gets new frames.
  [[nodiscard]] bool listening() const { return account && !account->leaving && fault.empty(); }
  [[nodiscard]] bool paces() const { return listening() && account->terms.lossless(); }
  [[nodiscard]] ring::PageHeader& header() const {
    return *reinterpret_cast<ring::PageHeader*>(page->data());
  }

  /// Wakes it, if it naps, for an offer that is about to be made. It needs no mutex.
  void alert() const;

  /// Wakes it, if it sleeps, to see an offer or the end. It needs no mutex.
  void wake() const;

  std::string name;
  os::Socket socket;
  SlotSender slots{socket};
  os::Doorbell doorbell;
  std::shared_ptr<const os::Mapping> page;
  sync::Signaller* signaller = nullptr;
  std::shared_ptr<sync::TimelineWord> timeline;

  ring::Ledger::Account* account = nullptr;  ///< Null once it is removed.
  std::string fault;                         ///< Why it is about to be thrown out.
  uint32_t messages = 0;
};

using Peers = std::vector<std::shared_ptr<Peer>>;

}  // namespace cudaring::producer
