// GstMemory that is a view of a slot, and gives the slot back when its last reference goes.
#pragma once

#include <gst/video/video.h>

#include <memory>
#include <variant>

#include "cudaring/producer.hpp"
#include "gst/common/gpu.hpp"

namespace cudaring::gst {

/// How slots are shown to GStreamer. What is built around a slot is kept with it, and used again.
struct Wrapping {
  GstVideoInfo info{};          ///< It has the layout.
  Ref<GstCudaContext> context;  ///< Null on host memory.
  Ref<GstCudaStream> stream;
  std::weak_ptr<Producer> lender;  ///< Whose slots they are, on the producer's side.
  bool on_foreign_stream = false;  ///< Whether `stream` is not the lender's own.
};

/// What a GstMemory of ours is a view of.
struct Loan {
  using Lent = std::variant<std::monostate, Slot, Frame>;

  std::shared_ptr<const Wrapping> wrapping;
  Lent what;  ///< Nothing, between two uses of the memory.
};

/// A read-only view of the frame. The wrapping's stream is made to wait for the producer's write.
Ref<GstMemory> lend_memory(Frame frame, const std::shared_ptr<const Wrapping>& wrapping);

/// A buffer for upstream to write the slot through.
Ref<GstBuffer> lend_buffer(Slot slot, const std::shared_ptr<const Wrapping>& wrapping);

/// Takes the last reference to such a buffer, to lend it again with its slot. If its memory lives
/// on in another buffer, so does the loan.
void take_back(Ref<GstBuffer> buffer);

/// What the buffer is a view of, if it is one whole loan and nothing else.
const Loan* loan_of(GstBuffer* buffer);

}  // namespace cudaring::gst
