#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <vector>

#include "cudaring/producer.hpp"
#include "os/address.hpp"
#include "os/fork.hpp"
#include "os/wait.hpp"
#include "producer/peer.hpp"
#include "ring/entries.hpp"
#include "ring/stats.hpp"

namespace cudaring::producer {

/// What the application's threads and the server's thread share.
struct ProducerState {
  explicit ProducerState(ProducerOptions given);

  const os::ForkWitness fork;
  const ProducerOptions options;
  const os::Address address;
  const uint64_t stream_id;
  const std::unique_ptr<sync::Signaller> signaller;  ///< Null on host memory.
  const int device;
  const std::unique_ptr<memory::Allocator> allocator;
  const os::SharedMemory ring;
  const os::Wakeup publisher_wakeup;
  const os::Wakeup server_wakeup;

  /// Guards the rest. Nothing waits, or calls the application, while it is held.
  std::mutex mutex;
  std::condition_variable changed;  ///< Of `peers`, `interrupted` or `stopped`.

  ring::Ledger ledger;
  ring::EntryWriter entries;
  SlotPool pool;
  Peers peers;
  std::vector<ProducerEvent> events;  ///< For the server's thread to report.

  uint64_t last_sequence = 0;
  ring::RingReport counters;
  int64_t last_frame_ns = no_time;
  int64_t paced_since_ns = no_time;
  bool interrupted = false;
  bool server_watches_gpu = false;
  bool warned_of_send_error = false;
  std::optional<Error> stopped;  ///< Why no more frames can be published.

  [[nodiscard]] Memory memory() const { return signaller ? Memory::cuda : Memory::host; }

  /// Frees slots that have left the pool. Call it without the mutex.
  void dispose(SlotRecords slots) const;

  // The caller of the rest holds the mutex.

  /// Runs `update(account)`. If the consumer's page is corrupt, it is marked to be thrown out.
  template <class Update>
  void with_account(Peer& peer, Update&& update) {
    if (!peer.account || !peer.fault.empty()) return;
    try {
      update(*peer.account);
    } catch (const Error& error) {
      mark_faulty(peer, error);
    }
  }
  void mark_faulty(Peer& peer, const Error& error) const;

  void collect(Peer& peer);
  void collect_all();

  /// Sends the consumer the slot, unless it has it. False if that has to be tried again later.
  bool send_slot(Peer& peer, const SlotRecord& slot, SlotSender::Urgency urgency) {
    if (peer.slots.send(slot, urgency)) return true;
    note_send_error(peer);
    return false;
  }

  /// Deals with a send that failed for another reason than a full socket, if the last one did.
  void note_send_error(Peer& peer);

  /// Offers as much of the consumer's backlog as it can be sent the slots for.
  void offer_backlog(Peer& peer, SlotSender::Urgency urgency);

  /// Before the end, after which no offer may come. What cannot be offered even now is dropped.
  void flush_backlogs();

  /// Takes spare slots out of the pool, and tells the consumers that have them.
  [[nodiscard]] SlotRecords remove_spare_slots();

  /// Has the server's thread look after the GPU and the spare slots, until all is quiet again.
  void note_activity();

  void report(ProducerEvent event);
  void notify_waiters();

  [[nodiscard]] uint32_t num_consumers() const;
  [[nodiscard]] ring::RingReport stats();
};

}  // namespace cudaring::producer
