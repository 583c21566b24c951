// A producer's slot as a GstBuffer that upstream writes.
#pragma once

#include <optional>

#include "cudaring/producer.hpp"
#include "gst/memory/slot_memory.hpp"

namespace cudaring::gst {

/// What the buffers of one configuration of the sink's pool have in common.
struct PoolConfig : MemoryConfig {
  std::weak_ptr<Producer> producer;  ///< Whose slots they are.
  bool on_foreign_stream = false;    ///< Whether `stream` is not that producer's own.
};

class WritableSlotMemory final : public SlotMemory {
 public:
  /// Null unless the buffer is one whole slot, of this sink or of another.
  static const WritableSlotMemory* of(GstBuffer* buffer);

  /// A buffer for upstream to write the slot through.
  static Ref<GstBuffer> lend(Slot slot, const std::shared_ptr<const PoolConfig>& config);

  /// Takes the last reference to such a buffer, and keeps it for the slot's next use. If its memory
  /// lives on in another buffer, the slot stays lent until that one goes.
  static void take_back(Ref<GstBuffer> buffer);

  [[nodiscard]] const Slot& slot() const { return *slot_; }
  [[nodiscard]] const PoolConfig& pool() const { return static_cast<const PoolConfig&>(*config); }

 private:
  bool recycle(GstMemory* memory) override;

  /// Puts `wrapper` in the slot's cache, and gives the slot back. This object may be gone after it.
  template <class Wrapper>
  void give_back(GstMemory* memory, Ref<Wrapper> wrapper);

  std::optional<Slot> slot_;  // Empty while the memory is idle.
};

}  // namespace cudaring::gst
