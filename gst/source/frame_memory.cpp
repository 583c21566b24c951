#include "gst/source/frame_memory.hpp"

namespace cudaring::gst {
namespace {

struct FrameMemory final : SlotMemory {
  static std::unique_ptr<SlotMemory> make() { return std::make_unique<FrameMemory>(); }

  bool recycle(GstMemory* memory) override {
    if (!frame) return false;
    Frame released = std::move(frame);
    // The configuration owns the stream, which the release may still need.
    if (config->stream) released.keep_until_released(std::const_pointer_cast<MemoryConfig>(config));
    // Once the memory is in the cache, another thread may use or free it, and this object with it.
    WrapperCache::of(released).put(Ref<GstMemory>::share(memory));

    // Elements such as cudaconvert read their input on a stream of their own, and drop it without
    // waiting. All of GStreamer's streams are blocking ones, so the default stream covers them.
    constexpr Stream default_stream = nullptr;
    released.release({&default_stream, 1});
    return true;
  }

  Frame frame;  ///< Empty while the memory is idle.
};

}  // namespace

Ref<GstMemory> wrap_frame(Frame frame, const std::shared_ptr<const MemoryConfig>& config) {
  guint flags = GST_MEMORY_FLAG_READONLY;
  if (config->context) {
    flags |= GST_CUDA_MEMORY_TRANSFER_NEED_DOWNLOAD;
    // This flag makes an element on another stream wait for ours. A finished frame needs no wait.
    if (frame.progress() == Progress::pending) flags |= GST_CUDA_MEMORY_TRANSFER_NEED_SYNC;
  }
  const std::byte* const data = frame.read_on(handle_of(config->stream.get()));
  Ref<GstMemory> memory = SlotMemory::wrap(WrapperCache::of(frame).take_memory(), data,
                                           frame.layout(), config, FrameMemory::make);
  SlotMemory::reset(memory.get(), flags);
  static_cast<FrameMemory*>(SlotMemory::of(memory.get()))->frame = std::move(frame);
  return memory;
}

const Frame* frame_of(GstBuffer* buffer) {
  const auto* const view = dynamic_cast<const FrameMemory*>(SlotMemory::of(buffer));
  return view ? &view->frame : nullptr;
}

}  // namespace cudaring::gst
