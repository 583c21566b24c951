#pragma once

#include <memory>

#include "cudaring/producer.hpp"
#include "gst/memory/cuda_context.hpp"

namespace cudaring::gst {

/// A pool whose buffers are the ring's slots, so that upstream writes in place. While the ring has
/// no slot to lend it gives ordinary memory, which the sink copies.
///
/// It is a GstCudaBufferPool if there is a `context`, since CUDA elements take no other kind.
/// Errors are posted on `sink`.
Ref<GstBufferPool> make_slot_pool(GstElement* sink, std::weak_ptr<Producer> producer,
                                  const Ref<GstCudaContext>& context);

/// Whether the buffer is from such a pool.
bool is_from_slot_pool(const GstBuffer* buffer);

}  // namespace cudaring::gst
