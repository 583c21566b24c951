// GstMemory that is a view of a slot, and gives the slot back when its last reference goes.
#pragma once

#include <gst/video/video.h>

#include <memory>
#include <variant>

#include "cudaring/producer.hpp"
#include "gst/common/gpu.hpp"

namespace cudaring::gst {

struct Loan {
  Loan(Slot lent, std::weak_ptr<Producer> lender)
      : what(std::move(lent)), owner(std::move(lender)) {}
  explicit Loan(Frame lent) : what(std::move(lent)) {}
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan();

  Ref<GstCudaStream> stream;  ///< First, since a frame's stream has to outlive its release.
  std::variant<Slot, Frame> what;
  bool on_rings_stream = true;    ///< Whether `stream` is the producer's own.
  std::weak_ptr<Producer> owner;  ///< Whose slot it is.
};

/// A frame is lent read-only. `info` has the layout.
GstMemory* lend_host_memory(std::unique_ptr<Loan> loan, const GstVideoInfo& info);

/// Likewise. For a frame, it also makes `stream` wait for the producer's write.
GstMemory* lend_cuda_memory(std::unique_ptr<Loan> loan, const GstVideoInfo& info,
                            GstCudaContext* context, const Ref<GstCudaStream>& stream);

/// What the buffer is a view of, if it is one whole loan and nothing else.
const Loan* loan_of(GstBuffer* buffer);

}  // namespace cudaring::gst
