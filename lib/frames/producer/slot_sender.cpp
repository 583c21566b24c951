#include "frames/producer/slot_sender.hpp"

#include "base/probe.hpp"
#include "link/messages.hpp"

namespace cudaring::frames {

bool SlotSender::send_new(const SlotRecord& slot, Urgency urgency) {
  // Removals go first, so that the consumer never has more than max-slots.
  if (!may_send(urgency) || !send_removals()) return false;
  const int fd = slot.block->fd();
  if (!send(link::encode(link::AddSlot{slot.id, slot.size, slot.write.shared_handle}), {&fd, 1})) {
    return false;
  }
  if (slot_ids_.size() <= slot.index) slot_ids_.resize(slot.index + 1);
  slot_ids_[slot.index] = slot.id;
  probe::step("producer.sent-slot");
  return true;
}

void SlotSender::remove(const SlotRecord& slot) {
  if (!has(slot)) return;
  unsent_removals_.push_back(std::exchange(slot_ids_[slot.index], 0));
  send_removals();
}

bool SlotSender::send_removals() {
  while (!unsent_removals_.empty() &&
         send(link::encode(link::RemoveSlot{unsent_removals_.front()}))) {
    unsent_removals_.pop_front();
  }
  return unsent_removals_.empty();
}

}  // namespace cudaring::frames
