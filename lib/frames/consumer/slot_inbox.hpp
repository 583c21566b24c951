#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "link/messages.hpp"
#include "os/fd.hpp"

namespace cudaring::frames {

struct MappedSlot;
using MappedSlots = std::vector<std::shared_ptr<MappedSlot>>;

/// A slot that the reader has not mapped yet.
struct NewSlot {
  link::AddSlot description;
  os::Fd fd;
};

/// The slots that a producer has sent, from their arrival until they are unmapped. Not thread-safe.
class SlotInbox {
 public:
  /// One of the two is set.
  struct Slot {
    std::optional<NewSlot> unmapped;
    std::shared_ptr<MappedSlot> mapped;
  };

  explicit SlotInbox(uint32_t max_slots) : max_slots_(max_slots) {}

  void add(NewSlot slot);
  void remove(uint64_t id);

  /// Lets go of every slot, once no more frames will be taken.
  void discard_all();

  [[nodiscard]] bool has(uint64_t id) const { return slots_.contains(id); }

  /// A frame's slot. If it is unmapped, the caller has to map it and call set_mapped().
  [[nodiscard]] Slot claim(uint64_t id);
  void set_mapped(uint64_t id, const std::shared_ptr<MappedSlot>& mapped);

  /// A slot to map before its first frame. A huge slot waits, to be checked against that frame.
  [[nodiscard]] std::optional<NewSlot> claim_any_unmapped();

  /// Discards every unmapped slot except `id`.
  void discard_unmapped_but(uint64_t id);

  /// Mappings that are no longer wanted, for the caller to drop once it holds no lock.
  [[nodiscard]] MappedSlots take_discarded() { return std::exchange(discarded_, {}); }
  [[nodiscard]] bool has_discarded() const { return !discarded_.empty(); }

 private:
  void discard(Slot& slot);

  uint32_t max_slots_;
  std::map<uint64_t, Slot> slots_;
  bool has_new_ = false;  // Whether claim_any_unmapped() may find one. It runs for each frame.
  MappedSlots discarded_;
};

}  // namespace cudaring::frames
