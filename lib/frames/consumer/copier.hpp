#pragma once

#include <memory>
#include <vector>

#include "base/mutex.hpp"
#include "cuda/handles.hpp"
#include "frames/memory/block.hpp"
#include "frames/sync/completions.hpp"
#include "link/link.hpp"

namespace cudaring::frames {

/// A slot, or a clone's private memory, mapped in this process.
struct MappedSlot {
  std::unique_ptr<memory::Block> block;
  cuda::OwnedEvent written;     ///< The slot's IPC event, or the clone's own. Else null.
  std::shared_ptr<void> cache;  ///< After `block`, so that it is destroyed first.
};

/// Copies frames and allocates clones, on one GPU or on the host. A clone keeps its Copier alive,
/// but not the connection. Thread-safe.
class Copier {
 public:
  /// `context` is null for host memory.
  Copier(const Context& context, std::shared_ptr<link::Counters> counters);

  [[nodiscard]] const Context& context() const { return context_; }
  [[nodiscard]] Memory memory() const { return context_.handle ? Memory::cuda : Memory::host; }
  [[nodiscard]] int device() const { return device_; }
  [[nodiscard]] memory::Allocator& allocator() const { return *allocator_; }
  [[nodiscard]] const std::shared_ptr<sync::Completions>& completions() const {
    return completions_;
  }

  /// The Copier for clones in host memory. Null if this one is itself for host memory.
  [[nodiscard]] const std::shared_ptr<Copier>& on_host() const { return on_host_; }

  /// Shares an object whose destructor may wait for the GPU. The Completions task destroys it.
  template <class T>
  [[nodiscard]] std::shared_ptr<T> share(std::unique_ptr<T> object) const {
    return completions_ ? completions_->manage(std::move(object)) : std::move(object);
  }

  /// Returns `stream`, or this object's own stream if `stream` is under a graph capture. The caller
  /// then has to synchronize() the returned stream.
  [[nodiscard]] Stream outside_captures(Stream stream) const;
  void synchronize(Stream stream) const;

  void copy(const memory::Copy& copy, Stream stream) const;

  [[nodiscard]] std::shared_ptr<MappedSlot> allocate_clone(size_t bytes);
  void mark_written(MappedSlot& clone, Stream stream) const;
  void keep_for_next_clone(std::shared_ptr<MappedSlot> clone);

 private:
  const Context context_;
  const std::shared_ptr<link::Counters> counters_;
  const int device_;
  const std::unique_ptr<memory::Allocator> allocator_;
  // The next three are null on host memory.
  const std::shared_ptr<sync::Completions> completions_;
  const cuda::OwnedStream own_stream_;
  const std::shared_ptr<Copier> on_host_;

  Mutex mutex_;
  std::vector<std::shared_ptr<MappedSlot>> spare_clones_ GUARDED_BY(mutex_);
};

}  // namespace cudaring::frames
