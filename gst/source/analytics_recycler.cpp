#include "gst/source/analytics_recycler.hpp"

#include "gst/metadata/analytics.hpp"

namespace cudaring::gst {
namespace {

constexpr size_t least_parts = 1024;

GQuark tag_quark() {
  static const GQuark quark = g_quark_from_static_string("cudaring-analytics-recycler");
  return quark;
}

/// Removes the memory and all metas but the analytics meta, which it clears. False if that is gone.
bool empty_out(GstBuffer* buffer) {
  bool has_meta = false;
  gst_buffer_remove_all_memory(buffer);
  GST_BUFFER_FLAGS(buffer) = 0;
  const auto clear = [](GstBuffer* owner, GstMeta** meta, gpointer kept) -> gboolean {
    const GstMetaClearFunction clear_meta = (*meta)->info->clear_func;
    if (is_analytics_meta(*meta) && clear_meta && !std::exchange(*static_cast<bool*>(kept), true)) {
      clear_meta(owner, *meta);
    } else {
      (*meta)->flags = GST_META_FLAG_NONE;  // Unlock it, so that it can be removed.
      *meta = nullptr;
    }
    return TRUE;
  };
  gst_buffer_foreach_meta(buffer, clear, &has_meta);
  return has_meta;
}

}  // namespace

struct AnalyticsRecycler::Tag {
  std::weak_ptr<AnalyticsRecycler> recycler;  ///< Empty once the buffer is to be freed.
  size_t parts;                               ///< What its meta has room for.
};

AnalyticsRecycler::Tag& AnalyticsRecycler::tag_of(GstBuffer* buffer) {
  return *static_cast<Tag*>(gst_mini_object_get_qdata(GST_MINI_OBJECT_CAST(buffer), tag_quark()));
}

Ref<GstBuffer> AnalyticsRecycler::with_room_for(size_t parts, Ref<GstBuffer> buffer) {
  if (parts < least_parts || buffer->pool) return buffer;
  Lock lock(mutex_);
  Ref<GstBuffer> result = std::exchange(spare_, {});
  lock.unlock();
  const size_t room = result ? tag_of(result.get()).parts : 0;
  if (room < parts || room > parts + (parts / 2)) result = make_buffer(parts + (parts / 16));
  tag_of(result.get()).recycler = weak_from_this();

  gst_buffer_copy_into(result.get(), buffer.get(), GST_BUFFER_COPY_ALL, 0,
                       -1);  // Shares the memory.
  return result;
}

Ref<GstBuffer> AnalyticsRecycler::make_buffer(size_t parts) {
  Ref buffer(gst_buffer_new());
  add_empty_analytics_meta(parts, buffer.get());
  GstMiniObject* const object = GST_MINI_OBJECT_CAST(buffer.get());
  gst_mini_object_set_qdata(object, tag_quark(), new Tag{{}, parts},
                            [](gpointer tag) { delete static_cast<Tag*>(tag); });
  object->dispose = keep_as_spare;
  return buffer;
}

/// Called when the buffer's last reference goes. Returning TRUE frees the buffer.
gboolean AnalyticsRecycler::keep_as_spare(GstMiniObject* object) noexcept {
  GstBuffer* const buffer = GST_BUFFER_CAST(object);
  const auto self = std::exchange(tag_of(buffer).recycler, {}).lock();
  if (!self) return TRUE;
  Ref<GstBuffer> revived = Ref<GstBuffer>::share(buffer);
  if (!empty_out(buffer)) return FALSE;  // Dropping `revived` frees it.
  const Lock lock(self->mutex_);
  std::swap(self->spare_, revived);
  return FALSE;
}

}  // namespace cudaring::gst
