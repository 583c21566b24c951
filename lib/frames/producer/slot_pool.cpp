#include "frames/producer/slot_pool.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace cudaring {
namespace frames {

std::shared_ptr<SlotRecord> SlotPool::lend(size_t block_size, int64_t now_ns) {
  wanted_size_ = block_size;
  for (const auto& slot : slots_) {
    if (slot && !is_useless(*slot) && is_free(*slot)) {
      slot->lent = true;
      slot->last_lent_ns = now_ns;
      return slot;
    }
  }
  return nullptr;
}

void SlotPool::add(const std::shared_ptr<SlotRecord>& slot, int64_t now_ns) {
  slot->id = ++last_id_;
  slot->index = static_cast<uint32_t>(std::ranges::find(slots_, nullptr) - slots_.begin());
  slot->last_lent_ns = now_ns;
  if (slot->index == slots_.size()) slots_.emplace_back();
  slots_[slot->index] = slot;
}

SlotRecords SlotPool::remove_spare(int64_t now_ns) {
  SlotRecords removed;
  // The last frame's slot counts towards always_kept(), whatever its index.
  const SlotRecord* const last = last_frames_slot();
  uint32_t usable = last && !is_useless(*last) ? 1 : 0;
  for (auto& slot : slots_) {
    if (!slot || slot.get() == last) continue;
    const bool useless = is_useless(*slot);
    const bool spare = usable >= always_kept() && now_ns - slot->last_lent_ns >= spare_time.count();
    if ((useless || spare) && is_free(*slot)) {
      removed.push_back(std::move(slot));
    } else if (!useless) {
      ++usable;
    }
  }
  return removed;
}

bool SlotPool::may_have_spare() const {
  return count() > always_kept() || std::ranges::any_of(slots_, [&](const auto& slot) {
           return slot && slot.get() != last_frames_slot() && is_useless(*slot);
         });
}

SlotRecords SlotPool::remove_all() {
  std::erase(slots_, nullptr);
  return std::exchange(slots_, {});
}

bool SlotPool::contains(const SlotRecord& slot) const {
  return slot.index < slots_.size() && slots_[slot.index].get() == &slot;
}

uint32_t SlotPool::count() const {
  return std::ranges::count_if(slots_, [](const auto& slot) { return slot != nullptr; });
}

uint32_t SlotPool::lent() const {
  return std::ranges::count_if(slots_, [](const auto& slot) { return slot && slot->lent; });
}

uint64_t SlotPool::bytes() const {
  uint64_t total = 0;
  for (const auto& slot : slots_) total += slot ? slot->size : 0;
  return total;
}

/// This many slots are kept however long they idle, so that a slow stream allocates none per frame.
uint32_t SlotPool::always_kept() const {
  if (demand_ == Demand::nothing) return 0;
  return demand_ == Demand::keyframes ? 2 : 4;
}

const SlotRecord* SlotPool::last_frames_slot() const {
  const auto& last = ledger_.last();
  return last ? slots_[last->slot].get() : nullptr;
}

bool SlotPool::is_useless(const SlotRecord& slot) const {
  return slot.abandoned || slot.size != wanted_size_;
}

bool SlotPool::is_free(const SlotRecord& slot) const {
  return !slot.lent.load(std::memory_order_acquire) && !ledger_.in_use(slot.index);
}

}  // namespace frames

Slot::Slot(std::shared_ptr<Impl> impl) noexcept : impl_(std::move(impl)) {}
Slot::Slot(Slot&&) noexcept = default;

Slot& Slot::operator=(Slot&& other) noexcept {
  if (this == &other) return *this;
  const Slot given_up(std::exchange(impl_, std::move(other.impl_)));
  return *this;
}

Slot::~Slot() {
  if (!impl_) return;
  if (impl_->fork.is_copy()) {
    os::abandon(impl_);
  } else {
    impl_->snapshot.reset();
    impl_->lent.store(false, std::memory_order_release);  // Read by SlotPool::is_free().
  }
}

void Slot::release(Stream stream, std::shared_ptr<void> stream_owner) noexcept {
  Slot given_up(std::move(impl_));
  if (!given_up.impl_ || given_up.impl_->fork.is_copy() || !given_up.impl_->completions) return;
  never_throw([&] {
    const std::shared_ptr<sync::Completions> completions = given_up.impl_->completions;
    completions->after({&stream, 1}, [slot = std::make_shared<Slot>(std::move(given_up)),
                                      stream_owner = std::move(stream_owner)] {});
  });
}

Slot::Impl& Slot::impl() const {
  if (!impl_) fail(ErrorCode::closed, "The slot has been given up");
  impl_->fork.check_original("A slot");
  return *impl_;
}

std::byte* Slot::data() const {
  return impl().block->data();
}

const Layout& Slot::layout() const {
  return *impl().layout;
}

std::shared_ptr<void>& Slot::slot_cache() {
  return impl().cache;
}

}  // namespace cudaring
