#include "frames/producer/backend.hpp"

#include "cudaring/gpu.hpp"

namespace cudaring::frames {
namespace {

std::unique_ptr<sync::Signaller> make_signaller(const ProducerOptions& options) {
  const bool on_gpu = options.memory ? options.memory == Memory::cuda
                                     : options.context.handle || !survey_gpus().gpus.empty();
  if (!on_gpu) return nullptr;
  return std::make_unique<sync::Signaller>(
      options.context.handle ? options.context : cuda::primary_context(options.device),
      options.sync_mode, options.stream);
}

}  // namespace

Backend::Backend(const ProducerOptions& options)
    : signaller_(make_signaller(options)),
      device_(signaller_ ? cuda::device_of(signaller_->context()) : -1),
      allocator_(signaller_ ? memory::cuda_allocator(signaller_->context())
                            : memory::host_allocator()) {}

std::shared_ptr<SlotRecord> Backend::allocate(size_t bytes) const {
  auto slot = std::make_shared<SlotRecord>();
  slot->block = allocator_->allocate(bytes);
  slot->size = slot->block->size();
  if (signaller_) {
    slot->write = signaller_->prepare_slot();
    slot->completions = signaller_->completions();
  }
  return slot;
}

void Backend::dispose(SlotRecords slots) const {
  if (signaller_ && !slots.empty()) {
    signaller_->keep_until_written(std::make_shared<SlotRecords>(std::move(slots)));
  }
}

}  // namespace cudaring::frames
