#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "base/heat.hpp"
#include "os/shared_memory.hpp"
#include "os/socket.hpp"
#include "producer/slot_pool.hpp"
#include "ring/ledger.hpp"
#include "sync/signaller.hpp"

namespace cudaring::producer {

/// A consumer, as its producer knows it. What can change is guarded by the hub's mutex.
struct Peer {
  Peer() = default;
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  ~Peer();

  /// Whether it gets new frames.
  [[nodiscard]] bool listening() const { return account && !leaving && fault.empty(); }
  [[nodiscard]] bool paces() const { return listening() && account->terms.lossless(); }
  [[nodiscard]] ring::PageHeader& header() const {
    return *reinterpret_cast<ring::PageHeader*>(page->data());
  }

  /// Wakes it, if it naps, for an offer that is about to be made. It needs no mutex.
  void alert() const;

  /// Wakes it, if it sleeps, to see an offer or the end. It needs no mutex.
  void wake() const;

  /// Sends the slot, unless it has it. False while its socket is full.
  bool send_slot(const SlotRecord& slot);

  /// Tells it to unmap the slot, if it has it.
  void remove_slot(const SlotRecord& slot);

  /// Sends the removals that its socket had no room for, and says whether that was all of them.
  bool send_removals();

  std::string name;
  os::Socket socket;
  os::Doorbell doorbell;
  std::shared_ptr<const os::Mapping> page;
  sync::Signaller* signaller = nullptr;
  std::shared_ptr<sync::TimelineWord> timeline;

  ring::Ledger::Account* account = nullptr;  ///< Null once it is removed.
  bool leaving = false;                      ///< It has said goodbye.
  std::string fault;                         ///< Why it is about to be thrown out.
  uint32_t messages = 0;

  std::vector<uint64_t> slot_ids;  ///< The slots that it has, by index.
  std::deque<uint64_t> unsent_removals;

 private:
  [[nodiscard]] bool has(const SlotRecord& slot) const;
  CUDARING_COLD bool send_new_slot(const SlotRecord& slot);
};

using Peers = std::vector<std::shared_ptr<Peer>>;

}  // namespace cudaring::producer
