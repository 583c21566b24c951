#include "gst/memory/slot_memory.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/fail.hpp"

namespace cudaring::gst {
namespace {

GQuark slot_memory_quark() {
  static const GQuark quark = g_quark_from_static_string("cudaring-slot-memory");
  return quark;
}

/// Runs when a memory's last reference goes, and says whether to free it.
gboolean dispose_memory(GstMiniObject* object) noexcept {
  GstMemory* const memory = GST_MEMORY_CAST(object);
  return !SlotMemory::of(memory)->recycle(memory);
}

Ref<GstMemory> wrap_for_cuda(const std::byte* data, const Layout& layout,
                             const MemoryConfig& config) {
  // GStreamer derives the bytes to copy per row from the first plane's width, which truncates the
  // chroma of an odd width. So pass a width that covers every plane.
  const size_t row_bytes = std::ranges::max(layout.planes, {}, &Plane::row_bytes).row_bytes;
  GstVideoInfo wide = config.info;
  wide.width = static_cast<gint>(row_bytes / GST_VIDEO_INFO_COMP_PSTRIDE(&wide, 0));

  // The empty notify function keeps GStreamer from freeing the slot's address.
  Ref memory(gst_cuda_allocator_alloc_wrapped(nullptr, config.context.get(), config.stream.get(),
                                              &wide, reinterpret_cast<CUdeviceptr>(data), nullptr,
                                              [](gpointer) {}));
  if (!memory) fail(ErrorCode::cuda, "GStreamer could not wrap a slot as CUDA memory");
  return memory;
}

/// Whether a GstMemory that was made for one configuration can serve the other.
bool can_share_memory(const MemoryConfig& a, const MemoryConfig& b) {
  const auto key = [](const MemoryConfig& one) {
    return std::tuple(one.context.get(), one.stream.get(), one.info.finfo, one.info.width,
                      one.info.height, one.info.size);
  };
  return key(a) == key(b);
}

}  // namespace

SlotMemory* SlotMemory::of(GstMemory* memory) {
  return static_cast<SlotMemory*>(
      gst_mini_object_get_qdata(GST_MINI_OBJECT_CAST(memory), slot_memory_quark()));
}

SlotMemory* SlotMemory::of(GstBuffer* buffer) {
  if (gst_buffer_n_memory(buffer) != 1) return nullptr;
  GstMemory* const memory = gst_buffer_peek_memory(buffer, 0);
  return memory->offset == 0 ? of(memory) : nullptr;
}

Ref<GstMemory> SlotMemory::wrap(Ref<GstMemory> idle, const std::byte* data, const Layout& layout,
                                const std::shared_ptr<const MemoryConfig>& config, Factory make) {
  Ref<GstMemory> memory = std::move(idle);
  if (memory && of(memory.get())->config == config) return memory;
  if (!memory || !can_share_memory(*of(memory.get())->config, *config)) {
    memory = config->context
                 ? wrap_for_cuda(data, layout, *config)
                 : Ref(gst_memory_new_wrapped({}, const_cast<std::byte*>(data), layout.size, 0,
                                              layout.size, nullptr, nullptr));
    gst_mini_object_set_qdata(GST_MINI_OBJECT_CAST(memory.get()), slot_memory_quark(),
                              make().release(),
                              [](gpointer ours) { delete static_cast<SlotMemory*>(ours); });
    memory->mini_object.dispose = dispose_memory;
  }
  of(memory.get())->config = config;
  if (config->context) GST_CUDA_MEMORY_CAST(memory.get())->info = config->info;
  return memory;
}

void SlotMemory::reset(GstMemory* memory, guint flags) {
  memory->mini_object.flags = GST_MINI_OBJECT_FLAG_LOCKABLE | flags;
  memory->offset = 0;
  memory->size = memory->maxsize;
}

void WrapperCache::put(Ref<GstMemory> memory) {
  const Lock lock(mutex_);
  memories_.push_back(std::move(memory));
}

void WrapperCache::put(Ref<GstBuffer> buffer) {
  const Lock lock(mutex_);
  buffer_ = std::move(buffer);
}

Ref<GstMemory> WrapperCache::take_memory() {
  const Lock lock(mutex_);
  if (memories_.empty()) return {};
  Ref<GstMemory> memory = std::move(memories_.back());
  memories_.pop_back();
  return memory;
}

Ref<GstBuffer> WrapperCache::take_buffer() {
  const Lock lock(mutex_);
  return std::move(buffer_);
}

}  // namespace cudaring::gst
