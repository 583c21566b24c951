// What the test source and the test sink share.
#pragma once

#include <algorithm>
#include <memory>

#include "gst/memory/cuda_context.hpp"
#include "gst/memory/video_layout.hpp"
#include "kernels/pattern/pattern.hpp"

namespace cudaring::gst {

/// A buffer, mapped where it lives, as the pattern's functions take it.
class PatternFrame {
 public:
  PatternFrame(GstBuffer* buffer, const GstVideoInfo& info, Layout shape, GstMapFlags access)
      : cuda(cuda_memory_of(buffer)),
        stream(cuda ? handle_of(gst_cuda_memory_get_stream(cuda)) : nullptr),
        layout(std::move(shape)),
        mapped_(buffer, info, access, cuda ? Memory::cuda : Memory::host) {
    // Offsets are counted from the lowest plane, since each plane may have a memory of its own.
    const auto planes = mapped_.planes<std::byte>(layout);
    data = std::ranges::min(planes, {}, &PlaneData::data).data;
    for (size_t i = 0; i < planes.size(); ++i) {
      layout.planes[i].offset = planes[i].data - data;
      layout.planes[i].stride = planes[i].stride;
    }
  }

  GstCudaMemory* cuda;
  Stream stream;
  Layout layout;
  std::byte* data = nullptr;

 private:
  MappedFrame mapped_;
};

/// Keeps a Pattern for the frames' memory: on the CPU, or in their CUDA context.
class Patterns {
 public:
  [[nodiscard]] bool fits(const PatternFrame& frame) const {
    return pattern_ && context_of_frame(frame) == context_.get();
  }

  kernels::Pattern& for_frame(const PatternFrame& frame) {
    if (!fits(frame)) {
      context_ = Ref<GstCudaContext>::share(context_of_frame(frame));
      pattern_ = context_ ? kernels::gpu_pattern(context_of(context_)) : kernels::cpu_pattern();
    }
    return *pattern_;
  }

  [[nodiscard]] kernels::Pattern& last() const { return *pattern_; }

 private:
  static GstCudaContext* context_of_frame(const PatternFrame& frame) {
    return frame.cuda ? frame.cuda->context : nullptr;
  }

  Ref<GstCudaContext> context_;
  std::unique_ptr<kernels::Pattern> pattern_;
};

}  // namespace cudaring::gst
