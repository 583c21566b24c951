#include "consumer/slot_inbox.hpp"

#include "base/fail.hpp"

namespace cudaring::consumer {

void SlotInbox::add(NewSlot slot) {
  const uint64_t id = slot.description.id;
  if (has(id)) violation("it sent a slot twice");
  if (new_.size() + mapped_.size() >= max_slots_) violation("it sent too many slots");
  new_.emplace(id, std::move(slot));
}

bool SlotInbox::remove(uint64_t id) {
  if (new_.erase(id) != 0) return false;
  if (mapped_.erase(id) == 0) violation("it removed a slot that it has not sent");
  removed_.push_back(id);
  return true;
}

std::optional<NewSlot> SlotInbox::claim(uint64_t id) {
  if (mapped_.contains(id)) return std::nullopt;
  auto node = new_.extract(id);
  if (!node) violation("it offered a frame in a slot that it has not sent");
  mapped_.insert(id);
  return std::move(node.mapped());
}

}  // namespace cudaring::consumer
