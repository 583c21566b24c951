#pragma once

#include <deque>
#include <vector>

#include "frames/producer/slot_pool.hpp"
#include "link/descriptor_sender.hpp"

namespace cudaring::frames {

/// Sends one consumer the slots' descriptors, each once, and tells it when a slot is freed. Not
/// thread-safe.
class SlotSender : public link::DescriptorSender {
 public:
  using DescriptorSender::DescriptorSender;

  /// Sends the slot, unless the consumer has it. False if that has to be tried again later.
  bool send_slot(const SlotRecord& slot, Urgency urgency) {
    return has(slot) || send_new(slot, urgency);
  }

  /// Tells the consumer to unmap the slot, if it has it.
  void remove(const SlotRecord& slot);

  /// Sends the removals that the socket had no room for, and says whether that was all of them.
  bool send_removals();
  [[nodiscard]] bool has_unsent_removals() const { return !unsent_removals_.empty(); }

 private:
  [[nodiscard]] bool has(const SlotRecord& slot) const {
    return slot.index < slot_ids_.size() && slot_ids_[slot.index] == slot.id;
  }
  bool send_new(const SlotRecord& slot, Urgency urgency);

  std::vector<uint64_t> slot_ids_;  // The slots that the consumer has, by index.
  std::deque<uint64_t> unsent_removals_;
};

}  // namespace cudaring::frames
