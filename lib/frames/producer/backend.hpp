#pragma once

#include <memory>

#include "cudaring/producer.hpp"
#include "frames/memory/block.hpp"
#include "frames/producer/slot_pool.hpp"
#include "frames/sync/signaller.hpp"

namespace cudaring::frames {

/// Where a producer's slots live: on a GPU, or in host memory. Thread-safe.
class Backend {
 public:
  explicit Backend(const ProducerOptions& options);

  [[nodiscard]] Memory memory() const { return signaller_ ? Memory::cuda : Memory::host; }
  [[nodiscard]] int device() const { return device_; }  ///< -1 on host memory.
  [[nodiscard]] memory::Allocator& allocator() const { return *allocator_; }

  /// Null on host memory, which needs no signal.
  [[nodiscard]] sync::Signaller* signaller() const { return signaller_.get(); }

  /// A new slot of at least that size, which is in no pool yet.
  [[nodiscard]] std::shared_ptr<SlotRecord> allocate(size_t bytes) const;

  /// Frees slots that have left the pool, once the GPU has written them. Call it with no lock held.
  void dispose(SlotRecords slots) const;

 private:
  const std::unique_ptr<sync::Signaller> signaller_;
  const int device_;
  const std::unique_ptr<memory::Allocator> allocator_;
};

}  // namespace cudaring::frames
