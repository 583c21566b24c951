#include "gst/metadata/metas.hpp"

#include <gst/audio/audio.h>
#include <gst/video/video.h>

#include "base/envelope.hpp"
#include "gst/gobject/ref.hpp"
#include "gst/metadata/analytics.hpp"
#include "gst/metadata/custom_metas.hpp"
#include "gst/metadata/peer_text.hpp"
#include "gst/metadata/plain_metas.hpp"
#include "gst/metadata/references.hpp"

namespace cudaring::gst {
namespace {

using envelope::add_record;
using envelope::Rectangle;
using envelope::Tag;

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

void write_region(GstVideoRegionOfInterestMeta& meta, const RegionIndex& detections,
                  std::vector<std::byte>& out, Names& left_out) {
  const envelope::RegionHead head{{meta.x, meta.y, meta.w, meta.h}, meta.id, meta.parent_id};
  const char* const type = g_quark_to_string(meta.roi_type);
  add_record(out, Tag::region, bytes_of(head), bytes_of(std::string(type ? type : "")));
  // A scaler drops the parameters, and keeps the detection that says the same.
  if (Region region = region_of(meta); const Region* const detected = detections.find(region)) {
    std::tie(region.confidence, region.track_id) =
        std::tie(detected->confidence, detected->track_id);
    if (!gst_video_region_of_interest_meta_get_param(&meta, envelope::detection_parameter)) {
      envelope::add_detection_parameter(out, region);
    }
  }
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

void write_serialized(const GstMeta* meta, std::vector<std::byte>& out, Names& left_out) {
  g_autoptr(GByteArray) array = g_byte_array_new();
  if (meta->info->serialize_func && gst_meta_serialize_simple(meta, array)) {
    add_record(out, Tag::serialized, std::as_bytes(std::span(array->data, array->len)));
  } else {
    left_out.emplace_back(g_type_name(meta->info->type));
  }
}

void write_custom(const GstMeta* meta, std::vector<std::byte>& out, Names& left_out) {
  const auto& custom = *reinterpret_cast<const GstCustomMeta*>(meta);
  if (const auto bytes = application_bytes_of(meta)) {
    add_record(out, Tag::application, *bytes);
  } else if (!write_custom_meta(custom, out)) {
    left_out.emplace_back(g_type_name(meta->info->type));
  }
}

bool is_sent(const GstMeta* meta, const MetaOptions& options) {
  const GType api = meta->info->api;
  if (api == GST_VIDEO_CROP_META_API_TYPE) return options.with_crop;
  return api != GST_VIDEO_META_API_TYPE && !is_own_reference(meta) && !is_about_memory(api) &&
         !is_memory_reference(api);
}

void write_meta(GstMeta* meta, GstBuffer* buffer, std::vector<std::byte>& out, Names& left_out) {
  const GType api = meta->info->api;
  if (api == GST_VIDEO_CROP_META_API_TYPE) {
    const auto& place = *reinterpret_cast<const GstVideoCropMeta*>(meta);
    add_record(out, Tag::crop, bytes_of(Rectangle{place.x, place.y, place.width, place.height}));
  } else if (is_analytics_meta(meta)) {
    write_analytics(meta, buffer, out, left_out);
  } else if (gst_meta_info_is_custom(meta->info)) {
    write_custom(meta, out, left_out);
  } else if (!write_plain_meta(meta, out)) {
    write_serialized(meta, out, left_out);
  }
}

GstVideoRegionOfInterestMeta* read_region(Cursor body, GstBuffer* buffer) {
  const auto [place, id, parent_id] = body.take<envelope::RegionHead>();
  const std::string type = checked_name(body.rest());
  GstVideoRegionOfInterestMeta* const meta = gst_buffer_add_video_region_of_interest_meta(
      buffer, type.empty() ? nullptr : type.c_str(), place.x, place.y, place.width, place.height);
  meta->id = id;
  meta->parent_id = parent_id;
  return meta;
}

void read_region_parameter(Cursor body, GstVideoRegionOfInterestMeta* region, Names& left_out) {
  if (!region) violation("it sent a region's parameter without the region");
  if (GstStructure* const parameter =
          gst_structure_new_from_string(checked_text(body.rest()).c_str())) {
    gst_video_region_of_interest_meta_add_param(region, parameter);
  } else {
    left_out.emplace_back("parameter of a region");
  }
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
  const std::string name =
      checked_name(std::as_bytes(std::span(envelope::read_serialized(body).name)));
  const Bytes bytes = body.rest();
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
  for (const char* const name : {envelope::application_meta, origin_meta}) {
    if (!gst_meta_get_info(name)) gst_meta_register_custom_simple(name);
  }
  // GStreamer registers these on first use, and cannot deserialize one before that.
  gst_reference_timestamp_meta_get_info();
  gst_audio_meta_get_info();
  gst_audio_level_meta_get_info();
}

Names write_metas(GstBuffer* buffer, const MetaOptions& options, std::vector<std::byte>& out) {
  out.clear();
  std::vector<GstMeta*> metas;
  for (gpointer state = nullptr; GstMeta* const meta = gst_buffer_iterate_meta(buffer, &state);) {
    if (is_sent(meta, options)) metas.push_back(meta);
  }
  // With nothing beside them, the application's bytes go as their producer sent them.
  if (metas.size() == 1) {
    if (auto bytes = application_bytes_of(metas[0]); bytes && !envelope::are_records(*bytes)) {
      out = std::move(*bytes);
      return {};
    }
  }
  Names left_out;
  const RegionIndex detections = detections_on(buffer);
  for (GstMeta* const meta : metas) {
    if (meta->info->api == GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE) {
      write_region(*reinterpret_cast<GstVideoRegionOfInterestMeta*>(meta), detections, out,
                   left_out);
    } else {
      write_meta(meta, buffer, out, left_out);
    }
  }
  return left_out;
}

Names read_metas(Bytes metadata, guint width, guint height, GstBuffer* buffer) {
  if (!envelope::are_records(metadata)) {
    add_application_meta(metadata, buffer);
    return {};
  }
  Names left_out;
  GstVideoRegionOfInterestMeta* last_region = nullptr;
  for (Record& record : envelope::read_records(metadata)) {
    Cursor& body = record.body;
    switch (record.tag) {
      case Tag::serialized: read_serialized(body, buffer, left_out); break;
      case Tag::region: last_region = read_region(body, buffer); break;
      case Tag::region_parameter: read_region_parameter(body, last_region, left_out); break;
      case Tag::crop: read_crop(body.take<Rectangle>(), width, height, buffer); break;
      case Tag::application: add_application_meta(body.rest(), buffer); break;
      case Tag::analytics: read_analytics(body, buffer); break;
      case Tag::custom:
        if (auto name = read_custom_meta(body, buffer)) left_out.push_back(std::move(*name));
        break;
      default: read_plain_meta(record, buffer);
    }
  }
  if (last_region) add_detections(regions_in(metadata), buffer);
  return left_out;
}

void move_metas(GstBuffer* from, GstBuffer* to) {
  move_analytics(from, to);
  gst_buffer_copy_into(to, from, GST_BUFFER_COPY_META, 0, -1);
}

}  // namespace cudaring::gst
