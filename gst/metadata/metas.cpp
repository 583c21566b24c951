#include "gst/metadata/metas.hpp"

#include <gst/video/video.h>

#include <algorithm>
#include <array>

#include "gst/gobject/ref.hpp"
#include "gst/metadata/peer_text.hpp"
#include "gst/metadata/records.hpp"

namespace cudaring::gst {
namespace {

// Part of the wire protocol, with the structs below.
enum Tag : uint8_t {
  serialized = 1,
  region = 2,
  region_parameter = 3,
  time_code = 4,
  caption = 5,
  crop = 6
};

struct Rectangle {
  uint32_t x, y, width, height;
};

struct Region {  // Followed by its type's name.
  Rectangle place;
  int32_t id, parent_id;
};

struct TimeCode {
  uint32_t fps_n, fps_d, flags, hours, minutes, seconds, frames, field_count;
  int64_t daily_jam_unix_s;  // INT64_MIN where there is none.
  int32_t daily_jam_us, daily_jam_utc_offset_s;
};
static_assert(sizeof(Rectangle) == 16 && sizeof(Region) == 24 && sizeof(TimeCode) == 48);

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

/// Whether metas of this API say where the pixels lie, which the frame's Layout does instead.
bool is_about_memory(GType api) {
  return api == GST_VIDEO_META_API_TYPE || api == GST_VIDEO_CROP_META_API_TYPE ||
         gst_meta_api_type_has_tag(api, g_quark_from_static_string(GST_META_TAG_MEMORY_STR));
}

/// Whether metas of this API only keep other memory alive.
bool is_memory_reference(GType api) {
  return gst_meta_api_type_has_tag(api,
                                   g_quark_from_static_string(GST_META_TAG_MEMORY_REFERENCE_STR));
}

using Names = std::vector<std::string>;

void write_region(const GstVideoRegionOfInterestMeta& meta, std::vector<std::byte>& out,
                  Names& left_out) {
  const Region head{{meta.x, meta.y, meta.w, meta.h}, meta.id, meta.parent_id};
  const char* const type = g_quark_to_string(meta.roi_type);
  add_record(out, Tag::region, bytes_of(head), bytes_of(std::string(type ? type : "")));
  for (const GList* item = meta.params; item; item = item->next) {
    const std::string text = take_string(
        gst_structure_serialize_full(GST_STRUCTURE(item->data), GST_SERIALIZE_FLAG_STRICT));
    if (text.empty()) {
      left_out.push_back(std::string("parameter ") +
                         gst_structure_get_name(GST_STRUCTURE(item->data)) + " of a region");
    } else {
      add_record(out, Tag::region_parameter, bytes_of(text));
    }
  }
}

void write_time_code(const GstVideoTimeCode& code, std::vector<std::byte>& out) {
  TimeCode record{code.config.fps_n, code.config.fps_d, code.config.flags, code.hours, code.minutes,
                  code.seconds,      code.frames,       code.field_count,  INT64_MIN};
  if (GDateTime* const jam = code.config.latest_daily_jam) {
    record.daily_jam_unix_s = g_date_time_to_unix(jam);
    record.daily_jam_us = g_date_time_get_microsecond(jam);
    record.daily_jam_utc_offset_s =
        static_cast<int32_t>(g_date_time_get_utc_offset(jam) / G_TIME_SPAN_SECOND);
  }
  add_record(out, Tag::time_code, bytes_of(record));
}

void write_serialized(const GstMeta* meta, std::vector<std::byte>& out, Names& left_out) {
  g_autoptr(GByteArray) array = g_byte_array_new();
  if (meta->info->serialize_func && gst_meta_serialize_simple(meta, array)) {
    add_record(out, Tag::serialized, std::as_bytes(std::span(array->data, array->len)));
  } else {
    left_out.emplace_back(g_type_name(meta->info->type));
  }
}

void write_meta(const GstMeta* meta, bool with_crop, std::vector<std::byte>& out, Names& left_out) {
  const GType api = meta->info->api;
  if (api == GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE) {
    write_region(*reinterpret_cast<const GstVideoRegionOfInterestMeta*>(meta), out, left_out);
  } else if (api == GST_VIDEO_TIME_CODE_META_API_TYPE) {
    write_time_code(reinterpret_cast<const GstVideoTimeCodeMeta*>(meta)->tc, out);
  } else if (api == GST_VIDEO_CAPTION_META_API_TYPE) {
    const auto& text = *reinterpret_cast<const GstVideoCaptionMeta*>(meta);
    add_record(out, Tag::caption, bytes_of(static_cast<uint32_t>(text.caption_type)),
               std::as_bytes(std::span(text.data, text.size)));
  } else if (api == GST_VIDEO_CROP_META_API_TYPE && with_crop) {
    const auto& place = *reinterpret_cast<const GstVideoCropMeta*>(meta);
    add_record(out, Tag::crop, bytes_of(Rectangle{place.x, place.y, place.width, place.height}));
  } else if (!is_about_memory(api) && !is_memory_reference(api)) {
    write_serialized(meta, out, left_out);
  }
}

void read_time_code(const TimeCode& code, GstBuffer* buffer) {
  g_autoptr(GDateTime) jam = nullptr;
  g_autoptr(GDateTime) second = code.daily_jam_unix_s == INT64_MIN
                                    ? nullptr
                                    : g_date_time_new_from_unix_utc(code.daily_jam_unix_s);
  g_autoptr(GDateTime) exact = second ? g_date_time_add(second, code.daily_jam_us) : nullptr;
  if (exact) {
    constexpr int32_t day_s = 86'400;
    g_autoptr(GTimeZone) zone =
        g_time_zone_new_offset(std::clamp(code.daily_jam_utc_offset_s, 1 - day_s, day_s - 1));
    jam = g_date_time_to_timezone(exact, zone);
  }
  gst_buffer_add_video_time_code_meta_full(
      buffer, code.fps_n, code.fps_d, jam, static_cast<GstVideoTimeCodeFlags>(code.flags & 3),
      code.hours, code.minutes, code.seconds, code.frames, code.field_count);
}

void read_caption(Cursor body, GstBuffer* buffer) {
  const auto type = body.take<uint32_t>();
  const Bytes data = body.rest();
  if (data.empty() || type < GST_VIDEO_CAPTION_TYPE_CEA608_RAW ||
      type > GST_VIDEO_CAPTION_TYPE_CEA708_CDP) {
    return;
  }
  gst_buffer_add_video_caption_meta(buffer, static_cast<GstVideoCaptionType>(type),
                                    reinterpret_cast<const guint8*>(data.data()), data.size());
}

void read_crop(const Rectangle& place, guint width, guint height, GstBuffer* buffer) {
  if (uint64_t{place.x} + place.width > width || uint64_t{place.y} + place.height > height) {
    violation("it crops outside the frame");
  }
  GstVideoCropMeta* const meta = gst_buffer_add_video_crop_meta(buffer);
  std::tie(meta->x, meta->y, meta->width, meta->height) =
      std::tie(place.x, place.y, place.width, place.height);
}

void read_serialized(Cursor body, GstBuffer* buffer, Names& left_out) {
  // GStreamer's header: the total size, the length of the type's name, then that name.
  Cursor header = body;
  const Bytes bytes = body.rest();
  (void)header.take<uint32_t>();
  const std::string name = checked_name(header.take(header.take<uint32_t>()));
  const GstMetaInfo* const info = gst_meta_get_info(name.c_str());
  if (!info) return left_out.push_back(printable(name.substr(0, 200)));
  if (is_about_memory(info->api)) violation("it sent a meta that describes memory");
  const bool has_text =
      gst_meta_info_is_custom(info) || info->api == GST_REFERENCE_TIMESTAMP_META_API_TYPE;
  if (has_text && !is_shallow(bytes)) violation("it sent a meta that is nested too deeply");
  guint32 used = 0;
  if (!gst_meta_deserialize(buffer, reinterpret_cast<const guint8*>(bytes.data()), bytes.size(),
                            &used)) {
    left_out.push_back(name);
  }
}

}  // namespace

void register_metas() {
  if (!gst_meta_get_info(application_meta)) gst_meta_register_custom_simple(application_meta);
  // GStreamer registers these on first use, and cannot deserialize one before that.
  gst_reference_timestamp_meta_get_info();
  gst_video_afd_meta_get_info();
  gst_video_bar_meta_get_info();
  gst_ancillary_meta_get_info();
  gst_video_sei_user_data_unregistered_meta_get_info();
}

Names write_metas(GstBuffer* buffer, bool with_crop, std::vector<std::byte>& out) {
  out.clear();
  Names left_out;
  gpointer state = nullptr;
  while (const GstMeta* const meta = gst_buffer_iterate_meta(buffer, &state)) {
    if (meta->info->api != GST_VIDEO_META_API_TYPE && !is_reference(meta, Reference::capture) &&
        !is_reference(meta, Reference::original)) {
      write_meta(meta, with_crop, out, left_out);
    }
  }
  return left_out;
}

Names read_metas(Bytes metadata, guint width, guint height, GstBuffer* buffer) {
  if (!metadata.empty() && !are_records(metadata)) {
    const Ref bytes(gst_buffer_new_memdup(metadata.data(), metadata.size()));
    GstCustomMeta* const meta = gst_buffer_add_custom_meta(buffer, application_meta);
    gst_structure_set(gst_custom_meta_get_structure(meta), "bytes", GST_TYPE_BUFFER, bytes.get(),
                      nullptr);
    return {};
  }
  Names left_out;
  GstVideoRegionOfInterestMeta* last_region = nullptr;
  for (auto& [tag, body] : read_records(metadata)) {
    switch (tag) {
      case Tag::serialized: read_serialized(body, buffer, left_out); break;
      case Tag::time_code: read_time_code(body.take<TimeCode>(), buffer); break;
      case Tag::caption: read_caption(body, buffer); break;
      case Tag::crop: read_crop(body.take<Rectangle>(), width, height, buffer); break;
      case Tag::region: {
        const auto [place, id, parent_id] = body.take<Region>();
        const std::string type = checked_name(body.rest());
        last_region = gst_buffer_add_video_region_of_interest_meta(
            buffer, type.empty() ? nullptr : type.c_str(), place.x, place.y, place.width,
            place.height);
        last_region->id = id;
        last_region->parent_id = parent_id;
        break;
      }
      case Tag::region_parameter: {
        if (!last_region) violation("it sent a region's parameter without the region");
        const std::string text = checked_text(body.rest());
        if (GstStructure* const parameter = gst_structure_new_from_string(text.c_str())) {
          gst_video_region_of_interest_meta_add_param(last_region, parameter);
        } else {
          left_out.emplace_back("parameter of a region");
        }
        break;
      }
      default: break;
    }
  }
  return left_out;
}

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

}  // namespace cudaring::gst
