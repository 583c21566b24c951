// GstMemory that is a view of a slot, and gives the slot back when its last reference goes.
#pragma once

#include <gst/video/video.h>

#include <memory>
#include <vector>

#include "base/mutex.hpp"
#include "cudaring/layout.hpp"
#include "gst/memory/cuda_context.hpp"

namespace cudaring::gst {

/// How slots are presented to GStreamer, between one negotiation and the next.
struct MemoryConfig {
  GstVideoInfo info{};          ///< With the slots' offsets and strides.
  Ref<GstCudaContext> context;  ///< Null on host memory.
  Ref<GstCudaStream> stream;
};

/// The plugin's data on such a GstMemory. The sink's subclass holds a Slot, the source's a Frame.
class SlotMemory {
 public:
  using Factory = std::unique_ptr<SlotMemory> (*)();

  SlotMemory() = default;
  SlotMemory(const SlotMemory&) = delete;
  SlotMemory& operator=(const SlotMemory&) = delete;
  virtual ~SlotMemory() = default;

  /// Null if the memory is not one of ours.
  static SlotMemory* of(GstMemory* memory);

  /// Null unless the buffer is one whole memory of ours, and nothing else.
  static SlotMemory* of(GstBuffer* buffer);

  /// Gives a GstMemory for the slot at `data`. `idle` is null, or a GstMemory that was made for
  /// that slot earlier. It is used again if `config` allows, because freeing a GstCudaMemory may
  /// wait for the memory's stream.
  static Ref<GstMemory> wrap(Ref<GstMemory> idle, const std::byte* data, const Layout& layout,
                             const std::shared_ptr<const MemoryConfig>& config, Factory make);

  /// Resets the memory's offset and size after its last user, and sets `flags`.
  static void reset(GstMemory* memory, guint flags);

  /// Called when the memory's last reference goes. Moves the memory into its slot's WrapperCache,
  /// and gives the slot back. False if the memory was already idle, and is now to be freed.
  virtual bool recycle(GstMemory* memory) = 0;

  std::shared_ptr<const MemoryConfig> config;
};

/// The idle GStreamer objects that wrap one slot. They are reused because textures, staging memory
/// and encoder registrations are attached to a GstCudaMemory. Thread-safe.
class WrapperCache {
 public:
  /// The cache of a Slot or a Frame.
  static WrapperCache& of(auto& slot) {
    std::shared_ptr<void>& cache = slot.slot_cache();
    if (!cache) cache = std::make_shared<WrapperCache>();
    return *static_cast<WrapperCache*>(cache.get());
  }

  void put(Ref<GstMemory> memory);
  void put(Ref<GstBuffer> buffer);

  /// Each gives null if there is none.
  Ref<GstMemory> take_memory();
  Ref<GstBuffer> take_buffer();

 private:
  Mutex mutex_;
  /// There are several if the slot was published more than once.
  std::vector<Ref<GstMemory>> memories_ GUARDED_BY(mutex_);
  Ref<GstBuffer> buffer_ GUARDED_BY(mutex_);  // Still holds its memory.
};

}  // namespace cudaring::gst
