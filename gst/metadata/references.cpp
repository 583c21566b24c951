#include "gst/metadata/references.hpp"

#include <array>

namespace cudaring::gst {
namespace {

GstCaps* caps_of(Reference reference) {
  static const auto all = [] {
    std::array caps{gst_caps_new_empty_simple("timestamp/x-cudaring-original"),
                    gst_caps_new_empty_simple("timestamp/x-cudaring-capture")};
    for (GstCaps* one : caps) GST_MINI_OBJECT_FLAG_SET(one, GST_MINI_OBJECT_FLAG_MAY_BE_LEAKED);
    return caps;
  }();
  return all.at(static_cast<size_t>(reference));
}

bool is_reference(const GstMeta* meta, Reference reference) {
  if (meta->info->api != GST_REFERENCE_TIMESTAMP_META_API_TYPE) return false;
  const GstCaps* const caps = reinterpret_cast<const GstReferenceTimestampMeta*>(meta)->reference;
  // The plugin's own two caps are compared by address, which is far quicker than by content.
  const bool ours = caps == caps_of(Reference::original) || caps == caps_of(Reference::capture);
  return ours ? caps == caps_of(reference) : gst_caps_is_equal(caps, caps_of(reference));
}

GstReferenceTimestampMeta* find_reference(GstBuffer* buffer, Reference reference) {
  gpointer state = nullptr;
  while (GstMeta* const meta = gst_buffer_iterate_meta(buffer, &state)) {
    if (is_reference(meta, reference)) return reinterpret_cast<GstReferenceTimestampMeta*>(meta);
  }
  return nullptr;
}

const GstMetaInfo* origin_info() {
  static const GstMetaInfo* const info = gst_meta_get_info(origin_meta);
  return info;
}

GstCustomMeta* find_origin(GstBuffer* buffer) {
  return reinterpret_cast<GstCustomMeta*>(gst_buffer_get_meta(buffer, origin_info()->api));
}

}  // namespace

void set_reference_time(GstBuffer* buffer, Reference reference, int64_t time_ns,
                        int64_t duration_ns) {
  GstReferenceTimestampMeta* const meta = find_reference(buffer, reference);
  if (time_ns == no_time) {
    if (meta) gst_buffer_remove_meta(buffer, &meta->parent);
  } else if (meta) {
    meta->timestamp = time_ns;
    meta->duration = duration_ns;
  } else {
    gst_buffer_add_reference_timestamp_meta(buffer, caps_of(reference), time_ns, duration_ns);
  }
}

int64_t reference_time(GstBuffer* buffer, Reference reference) {
  const GstReferenceTimestampMeta* const meta = find_reference(buffer, reference);
  return meta ? static_cast<int64_t>(meta->timestamp) : no_time;
}

void set_origin(GstBuffer* buffer, const Origin& origin, uint64_t batched_by) {
  GstCustomMeta* meta = find_origin(buffer);
  if (!meta) meta = gst_buffer_add_custom_meta(buffer, origin_meta);
  gst_structure_set(meta->structure, "stream_id", G_TYPE_UINT64, origin.stream_id, "sequence",
                    G_TYPE_UINT64, origin.sequence, nullptr);
  if (batched_by != 0)
    gst_structure_set(meta->structure, "batched_by", G_TYPE_UINT64, batched_by, nullptr);
}

void read_origin(GstBuffer* buffer, FrameInfo& info) {
  const GstCustomMeta* const meta = find_origin(buffer);
  Origin origin;
  if (!meta || !gst_structure_get(meta->structure, "stream_id", G_TYPE_UINT64, &origin.stream_id,
                                  "sequence", G_TYPE_UINT64, &origin.sequence, nullptr)) {
    return;
  }
  info.origin = origin;
  gst_structure_get_uint64(meta->structure, "batched_by", &info.batched_by);
}

bool is_own_reference(const GstMeta* meta) {
  return meta->info == origin_info() || is_reference(meta, Reference::capture) ||
         is_reference(meta, Reference::original);
}

}  // namespace cudaring::gst
