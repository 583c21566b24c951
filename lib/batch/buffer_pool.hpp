#pragma once

#include <deque>
#include <memory>

#include "base/mutex.hpp"
#include "cuda/handles.hpp"
#include "frames/memory/block.hpp"
#include "frames/sync/completions.hpp"

namespace cudaring::batch {

/// What one batch needs while it is made and used.
struct Buffer {
  [[nodiscard]] std::byte* data() const { return block ? block->data() : nullptr; }

  size_t row_bytes = 0;
  size_t rows = 0;
  std::unique_ptr<memory::Block> block;  ///< Null if it has no bytes.

  // These two are null on host memory. With a stream for each batch, one that waits for a stalled
  // camera holds up no other batch.
  std::shared_ptr<CUstream_st> stream;
  cuda::OwnedEvent written;
};

/// Recycles buffers, so that the steady state allocates nothing. Thread-safe.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  /// Both arguments are null for host memory.
  BufferPool(Context context, std::shared_ptr<sync::Completions> completions);

  [[nodiscard]] memory::Allocator& allocator() const { return *allocator_; }

  /// A buffer with at least that many rows of that size. It returns to the pool when its last
  /// reference is dropped, and the GPU has to be done with it by then.
  [[nodiscard]] std::shared_ptr<Buffer> take(size_t row_bytes, size_t rows);

 private:
  std::unique_ptr<Buffer> take_spare(size_t row_bytes, size_t rows);
  [[nodiscard]] std::unique_ptr<Buffer> allocate(size_t row_bytes, size_t rows) const;
  void keep(std::unique_ptr<Buffer> buffer);

  const Context context_;
  const std::shared_ptr<sync::Completions> completions_;
  const std::unique_ptr<memory::Allocator> allocator_;

  Mutex mutex_;                                                    // Innermost.
  std::deque<std::unique_ptr<Buffer>> spares_ GUARDED_BY(mutex_);  // Oldest first.
};

}  // namespace cudaring::batch
