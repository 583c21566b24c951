#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "cudaring/producer.hpp"
#include "frames/ledger.hpp"
#include "frames/memory/block.hpp"
#include "frames/sync/signaller.hpp"
#include "os/fork.hpp"
#include "os/fork_snapshot.hpp"

/// The pool's record of a slot, which a Slot shares while it is lent.
struct cudaring::Slot::Impl {
  static Impl& of(const Slot& slot) { return slot.impl(); }

  os::ForkWitness fork;
  uint64_t id = 0;
  uint32_t index = 0;  ///< In the pool and in the ledger. Used again after this slot is freed.
  std::unique_ptr<memory::Block> block;
  size_t size = 0;  ///< The block's size, cached to speed up the search for a free slot.
  /// Set while the application holds a host slot. Declared after `block`, so destroyed first.
  std::optional<os::ForkSnapshot> snapshot;
  sync::SlotWrite write;
  std::shared_ptr<sync::Completions> completions;  ///< Null on host memory.
  std::shared_ptr<void> cache;           ///< After `block`, so that it is destroyed first.
  std::shared_ptr<const Layout> layout;  ///< The layout that the slot was last acquired with.
  std::string tensor_caps;               ///< Set if the slot came from acquire_tensor().
  std::atomic<bool> lent = true;         ///< True while a Slot object refers to it.
  bool abandoned = false;                ///< An evicted consumer may still read it.
  int64_t last_lent_ns = 0;
};

namespace cudaring::frames {

using SlotRecord = Slot::Impl;
using SlotRecords = std::vector<std::shared_ptr<SlotRecord>>;

/// Decides which slot to write next, and which to free. It allocates nothing. Not thread-safe.
class SlotPool {
 public:
  /// A slot that has been unused for this long is freed.
  static constexpr Timeout spare_time = std::chrono::seconds(2);

  explicit SlotPool(const Ledger& ledger) : ledger_(ledger) {}

  /// Lends the first free slot of that size. Always taking the first leaves spare slots unused, so
  /// that remove_spare() can free them.
  std::shared_ptr<SlotRecord> lend(size_t block_size, int64_t now_ns);

  /// Adds a new slot, already lent.
  void add(const std::shared_ptr<SlotRecord>& slot, int64_t now_ns);

  /// Removes the free slots that are abandoned, of an earlier size, or left over from a burst.
  SlotRecords remove_spare(int64_t now_ns);
  SlotRecords remove_all();

  /// The less is wanted, the fewer idle slots are kept.
  void set_demand(Demand demand) { demand_ = demand; }

  /// Whether remove_spare() may find something later, with no more frames coming.
  [[nodiscard]] bool may_have_spare() const;

  [[nodiscard]] const SlotRecord& at(uint32_t index) const { return *slots_[index]; }
  void abandon(uint32_t index) { slots_[index]->abandoned = true; }

  [[nodiscard]] bool contains(const SlotRecord& slot) const;
  [[nodiscard]] uint32_t count() const;
  [[nodiscard]] uint32_t lent() const;
  [[nodiscard]] uint64_t bytes() const;

 private:
  [[nodiscard]] uint32_t always_kept() const;
  [[nodiscard]] const SlotRecord* last_frames_slot() const;
  [[nodiscard]] bool is_useless(const SlotRecord& slot) const;
  [[nodiscard]] bool is_free(const SlotRecord& slot) const;

  const Ledger& ledger_;
  SlotRecords slots_;  // By index. Null where a slot has been removed.
  uint64_t last_id_ = 0;
  size_t wanted_size_ = 0;
  Demand demand_ = Demand::all;
};

}  // namespace cudaring::frames
