#include "frames/consumer/copier.hpp"

#include <algorithm>

namespace cudaring::frames {
namespace {

constexpr size_t max_spare_clones = 4;

}  // namespace

Copier::Copier(const Context& context, std::shared_ptr<link::Counters> counters)
    : context_(context),
      counters_(std::move(counters)),
      device_(context.handle ? cuda::device_of(context) : -1),
      allocator_(context.handle ? memory::cuda_allocator(context) : memory::host_allocator()),
      completions_(context.handle ? std::make_shared<sync::Completions>(context) : nullptr),
      own_stream_(context.handle ? cuda::make_stream(context) : nullptr),
      on_host_(context.handle ? std::make_shared<Copier>(Context{}, counters_) : nullptr) {}

Stream Copier::outside_captures(Stream stream) const {
  if (!own_stream_) return stream;
  const cuda::Scope scope(context_);
  return cuda::is_captured(stream) ? own_stream_.get() : stream;
}

void Copier::synchronize(Stream stream) const {
  const cuda::Scope scope(context_);
  CUDA_CALL(cuStreamSynchronize, stream);
}

void Copier::copy(const memory::Copy& copy, Stream stream) const {
  allocator_->copy(copy, stream);
  ++counters_->copied;
}

std::shared_ptr<MappedSlot> Copier::allocate_clone(size_t bytes) {
  const size_t size = allocator_->block_size(bytes);
  {
    const Lock lock(mutex_);
    const auto spare = std::ranges::find(spare_clones_, size,
                                         [](const auto& clone) { return clone->block->size(); });
    if (spare != spare_clones_.end()) {
      std::shared_ptr<MappedSlot> clone = std::move(*spare);
      spare_clones_.erase(spare);
      return clone;
    }
  }
  return share(std::make_unique<MappedSlot>(MappedSlot{allocator_->allocate_private(bytes)}));
}

void Copier::mark_written(MappedSlot& clone, Stream stream) const {
  if (!context_.handle) return;
  const cuda::Scope scope(context_);
  if (!clone.written) clone.written = cuda::make_event(context_);
  CUDA_CALL(cuEventRecord, clone.written.get(), stream);
}

void Copier::keep_for_next_clone(std::shared_ptr<MappedSlot> clone) {
  std::shared_ptr<MappedSlot> oldest;  // Freed after unlocking.
  const Lock lock(mutex_);
  spare_clones_.push_back(std::move(clone));
  if (spare_clones_.size() <= max_spare_clones) return;
  oldest = std::move(spare_clones_.front());
  spare_clones_.erase(spare_clones_.begin());
}

}  // namespace cudaring::frames
