// A received frame as read-only GstMemory.
#pragma once

#include "cudaring/frame.hpp"
#include "gst/memory/slot_memory.hpp"

namespace cudaring::gst {

/// A view of the frame, which releases it when its last reference goes. The stream of `config` is
/// made to wait for the producer's write.
Ref<GstMemory> wrap_frame(Frame frame, const std::shared_ptr<const MemoryConfig>& config);

/// The frame that the buffer is a view of, or null.
const Frame* frame_of(GstBuffer* buffer);

}  // namespace cudaring::gst
