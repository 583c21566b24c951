// A producer's slot as a GstBuffer that upstream writes.
#pragma once

#include <optional>

#include "cudaring/producer.hpp"
#include "gst/memory/slot_memory.hpp"

namespace cudaring::gst {

/// What the buffers of one configuration of the sink's pool have in common.
struct PoolConfig : MemoryConfig {
  std::weak_ptr<Producer> producer;  ///< The slots' owner.
  bool on_foreign_stream = false;    ///< Whether `stream` is not that producer's own.
};

class WritableSlotMemory final : public SlotMemory {
 public:
  /// Null unless the buffer is one whole slot, of this sink or of another.
  static const WritableSlotMemory* of(GstBuffer* buffer);

  /// Wraps the slot in a buffer that upstream can write.
  static Ref<GstBuffer> lend(Slot slot, const std::shared_ptr<const PoolConfig>& config);

  /// Takes the last reference to a lent buffer, and caches it for the slot's next use. If another
  /// buffer shares its memory, the slot stays lent until that buffer is freed.
  static void take_back(Ref<GstBuffer> buffer);

  [[nodiscard]] const Slot& slot() const { return *slot_; }
  [[nodiscard]] const PoolConfig& pool() const { return static_cast<const PoolConfig&>(*config); }

 private:
  bool recycle(GstMemory* memory) override;

  /// Puts `wrapper` in the slot's cache, and returns the slot to the ring. May destroy this object.
  template <class Wrapper>
  void give_back(GstMemory* memory, Ref<Wrapper> wrapper);

  std::optional<Slot> slot_;  // Empty while the memory is idle.
};

}  // namespace cudaring::gst
