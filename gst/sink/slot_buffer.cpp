#include "gst/sink/slot_buffer.hpp"

#include <algorithm>
#include <utility>

#include "gst/memory/video_layout.hpp"

namespace cudaring::gst {
namespace {

constexpr auto kept_meta_flags =
    static_cast<GstMetaFlags>(GST_META_FLAG_POOLED | GST_META_FLAG_LOCKED);

/// `outdated` is the slot's idle buffer from an earlier configuration, or null.
Ref<GstBuffer> make_buffer(Slot& slot, Ref<GstBuffer> outdated,
                           const std::shared_ptr<const MemoryConfig>& config) {
  Ref<GstMemory> idle = outdated ? Ref(gst_buffer_get_memory(outdated.get(), 0))
                                 : WrapperCache::of(slot).take_memory();
  outdated = {};
  const SlotMemory::Factory make = []() -> std::unique_ptr<SlotMemory> {
    return std::make_unique<WritableSlotMemory>();
  };
  Ref<GstBuffer> buffer =
      with_memory(empty_buffer(config->info),
                  SlotMemory::wrap(std::move(idle), slot.data(), slot.layout(), config, make));
  gst_buffer_get_video_meta(buffer.get())->meta.flags = kept_meta_flags;
  return buffer;
}

/// Whether `meta` is the GstVideoMeta that make_buffer() added, unchanged.
bool is_kept_meta(const GstMeta* meta, const GstVideoInfo& info) {
  if (meta->flags != kept_meta_flags || meta->info->api != GST_VIDEO_META_API_TYPE) return false;
  const auto& video = *reinterpret_cast<const GstVideoMeta*>(meta);
  const guint planes = GST_VIDEO_INFO_N_PLANES(&info);
  return video.flags == GST_VIDEO_FRAME_FLAG_NONE && video.format == GST_VIDEO_INFO_FORMAT(&info) &&
         std::cmp_equal(video.width, info.width) && std::cmp_equal(video.height, info.height) &&
         video.n_planes == planes && std::equal(info.offset, info.offset + planes, video.offset) &&
         std::equal(info.stride, info.stride + planes, video.stride);
}

/// Resets a used buffer's flags, times and metas. False if its original GstVideoMeta is gone.
bool make_blank(GstBuffer* buffer, const GstVideoInfo& info) {
  GST_BUFFER_FLAGS(buffer) = 0;
  buffer->pts = buffer->dts = buffer->duration = GST_CLOCK_TIME_NONE;
  buffer->offset = buffer->offset_end = GST_BUFFER_OFFSET_NONE;
  const auto remove_unless_kept = [](GstBuffer*, GstMeta** meta, gpointer made_for) -> gboolean {
    if (!is_kept_meta(*meta, *static_cast<const GstVideoInfo*>(made_for))) {
      (*meta)->flags = GST_META_FLAG_NONE;  // It may be locked.
      *meta = nullptr;
    }
    return TRUE;
  };
  gst_buffer_foreach_meta(buffer, remove_unless_kept, const_cast<GstVideoInfo*>(&info));
  return gst_buffer_get_video_meta(buffer) != nullptr;
}

}  // namespace

const WritableSlotMemory* WritableSlotMemory::of(GstBuffer* buffer) {
  return dynamic_cast<const WritableSlotMemory*>(SlotMemory::of(buffer));
}

Ref<GstBuffer> WritableSlotMemory::lend(Slot slot,
                                        const std::shared_ptr<const PoolConfig>& config) {
  Ref<GstBuffer> buffer = WrapperCache::of(slot).take_buffer();
  if (!buffer || SlotMemory::of(gst_buffer_peek_memory(buffer.get(), 0))->config != config) {
    buffer = make_buffer(slot, std::move(buffer), config);
  }
  GstMemory* const memory = gst_buffer_peek_memory(buffer.get(), 0);
  reset(memory, 0);
  static_cast<WritableSlotMemory*>(SlotMemory::of(memory))->slot_ = std::move(slot);
  return buffer;
}

template <class Wrapper>
void WritableSlotMemory::give_back(GstMemory* memory, Ref<Wrapper> wrapper) {
  // The ring orders unpublished writes only on its own stream, so wait for any on another stream.
  if (pool().on_foreign_stream && !GST_MEMORY_IS_READONLY(memory)) {
    gst_cuda_memory_sync(GST_CUDA_MEMORY_CAST(memory));
  }
  Slot slot = *std::exchange(slot_, std::nullopt);
  WrapperCache::of(slot).put(std::move(wrapper));
}

bool WritableSlotMemory::recycle(GstMemory* memory) {
  if (!slot_) return false;
  give_back(memory, Ref<GstMemory>::share(memory));
  return true;
}

void WritableSlotMemory::take_back(Ref<GstBuffer> buffer) {
  // Each early return frees the buffer. recycle() then gives the slot back, once its memory goes.
  if (GST_BUFFER_FLAG_IS_SET(buffer.get(), GST_BUFFER_FLAG_TAG_MEMORY) ||
      gst_buffer_n_memory(buffer.get()) != 1) {
    return;
  }
  GstMemory* const memory = gst_buffer_peek_memory(buffer.get(), 0);
  auto* const view = dynamic_cast<WritableSlotMemory*>(SlotMemory::of(memory));
  // The memory's references are counted last, since a meta that make_blank() removes may hold one.
  if (!view || !make_blank(buffer.get(), view->config->info) ||
      GST_MINI_OBJECT_REFCOUNT_VALUE(memory) != 1) {
    return;
  }
  view->give_back(memory, std::move(buffer));
}

}  // namespace cudaring::gst
