#include "producer/peer.hpp"

#include "base/fail.hpp"
#include "base/probe.hpp"
#include "os/wait.hpp"
#include "ring/messages.hpp"

namespace cudaring::producer {

Peer::~Peer() {
  if (timeline) never_throw([&] { signaller->keep_until_written(std::move(timeline)); });
}

void Peer::alert() const {
  uint32_t expected = ring::Nap::napping;
  std::atomic<uint32_t>& nap = header().consumer_napping;
  header().producer_core.store(os::current_core(), std::memory_order_relaxed);
  if (nap.compare_exchange_strong(expected, ring::Nap::alerted)) os::futex_wake(nap);
}

void Peer::wake() const {
  std::atomic<uint32_t>& nap = header().consumer_napping;
  if (nap.exchange(ring::Nap::awake) == ring::Nap::napping) os::futex_wake(nap);
  if (ring::claim_wakeup(header().consumer_asleep)) doorbell.ring();
}

bool Peer::send_slot(const SlotRecord& slot) {
  return has(slot) || send_new_slot(slot);
}

bool Peer::has(const SlotRecord& slot) const {
  return slot.index < slot_ids.size() && slot_ids[slot.index] == slot.id;
}

bool Peer::send_new_slot(const SlotRecord& slot) {
  if (slot_ids.size() <= slot.index) slot_ids.resize(slot.index + 1);

  // Removals go first, so that it never has more than max-slots.
  const ring::AddSlot message{slot.id, slot.size, slot.write.shared_handle};
  const int fd = slot.block->fd();
  if (!send_removals() || !socket.send(ring::encode(message), {&fd, 1})) return false;
  slot_ids[slot.index] = slot.id;
  probe::step("producer.sent-slot");
  return true;
}

void Peer::remove_slot(const SlotRecord& slot) {
  if (!has(slot)) return;
  unsent_removals.push_back(std::exchange(slot_ids[slot.index], 0));
  send_removals();
}

bool Peer::send_removals() {
  while (!unsent_removals.empty() &&
         socket.send(ring::encode(ring::RemoveSlot{unsent_removals.front()}))) {
    unsent_removals.pop_front();
  }
  return unsent_removals.empty();
}

}  // namespace cudaring::producer
