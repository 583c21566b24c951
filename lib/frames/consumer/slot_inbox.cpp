#include "frames/consumer/slot_inbox.hpp"

#include "base/fail.hpp"

namespace cudaring::frames {

void SlotInbox::add(NewSlot slot) {
  const uint64_t id = slot.description.id;
  if (has(id)) violation("it sent a slot twice");
  if (slots_.size() >= max_slots_) violation("it sent too many slots");
  slots_.emplace(id, Slot{std::move(slot)});
  has_new_ = true;
}

void SlotInbox::remove(uint64_t id) {
  auto node = slots_.extract(id);
  if (!node) violation("it removed a slot that it has not sent");
  discard(node.mapped());
}

void SlotInbox::discard_all() {
  for (auto& [id, slot] : slots_) discard(slot);
}

void SlotInbox::discard(Slot& slot) {
  slot.unmapped.reset();
  if (slot.mapped) discarded_.push_back(std::move(slot.mapped));
}

SlotInbox::Slot SlotInbox::claim(uint64_t id) {
  const auto found = slots_.find(id);
  if (found == slots_.end() || (!found->second.mapped && !found->second.unmapped)) {
    violation("it offered a frame in a slot that it has not sent");
  }
  return {std::exchange(found->second.unmapped, std::nullopt), found->second.mapped};
}

std::optional<NewSlot> SlotInbox::claim_any_unmapped() {
  constexpr uint64_t vast_bytes = uint64_t{256} << 20;
  if (!has_new_) return std::nullopt;
  for (auto& [id, slot] : slots_) {
    if (slot.unmapped && slot.unmapped->description.size < vast_bytes)
      return std::exchange(slot.unmapped, std::nullopt);
  }
  has_new_ = false;
  return std::nullopt;
}

void SlotInbox::discard_unmapped_but(uint64_t id) {
  for (auto& [other, slot] : slots_) {
    if (other != id) slot.unmapped.reset();
  }
}

void SlotInbox::set_mapped(uint64_t id, const std::shared_ptr<MappedSlot>& mapped) {
  if (const auto found = slots_.find(id); found != slots_.end()) found->second.mapped = mapped;
}

}  // namespace cudaring::frames
