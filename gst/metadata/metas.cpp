#include "gst/metadata/metas.hpp"

#include <gst/audio/audio.h>
#include <gst/video/video.h>

#include <algorithm>

#include "base/envelope.hpp"
#include "gst/metadata/custom_metas.hpp"
#include "gst/metadata/peer_text.hpp"
#include "gst/metadata/plain_metas.hpp"
#include "gst/metadata/references.hpp"
#include "gst/metadata/regions.hpp"

namespace cudaring::gst {
namespace {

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

void write_serialized(const GstMeta* meta, std::vector<std::byte>& out, Names& left_out) {
  g_autoptr(GByteArray) array = g_byte_array_new();
  if (meta->info->serialize_func && gst_meta_serialize_simple(meta, array)) {
    append_record(out, Tag::serialized, std::as_bytes(std::span(array->data, array->len)));
  } else {
    left_out.emplace_back(g_type_name(meta->info->type));
  }
}

const GstStructure* fields_of(const GstMeta* custom) {
  return reinterpret_cast<const GstCustomMeta*>(custom)->structure;
}

void write_custom(const GstStructure* fields, std::vector<std::byte>& out, Names& left_out) {
  if (!write_custom_meta(fields, out)) left_out.emplace_back(gst_structure_get_name(fields));
}

bool is_sent(const GstMeta* meta, const MetaOptions& options) {
  static const GstMetaInfo* const labels = gst_meta_get_info(labels_meta);
  const GType api = meta->info->api;
  if (api == GST_VIDEO_CROP_META_API_TYPE) return options.with_crop;
  return api != GST_VIDEO_META_API_TYPE && !is_own_reference(meta) && !is_about_memory(api) &&
         !is_memory_reference(api) && meta->info != labels;
}

void write_meta(const GstMeta* meta, std::vector<std::byte>& out, Names& left_out) {
  if (meta->info->api == GST_VIDEO_CROP_META_API_TYPE) {
    const auto& place = *reinterpret_cast<const GstVideoCropMeta*>(meta);
    append_record(out, Tag::crop, bytes_of(Rectangle{place.x, place.y, place.width, place.height}));
  } else if (gst_meta_info_is_custom(meta->info)) {
    write_custom(fields_of(meta), out, left_out);
  } else if (!write_plain_meta(meta, out)) {
    write_serialized(meta, out, left_out);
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
  for (const char* const name : {application_meta, origin_meta, labels_meta}) {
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
  if (metas.empty()) return {};
  // The last CudaRingMeta with bytes supplies the application's bytes, so an element can override.
  const auto last_with_bytes = std::find_if(metas.rbegin(), metas.rend(), [](const GstMeta* meta) {
    return is_application_meta(meta) && gst_structure_has_field(fields_of(meta), "bytes");
  });

  Names left_out;
  std::vector<std::byte> application;
  std::vector<std::byte> records;
  std::vector<GstVideoRegionOfInterestMeta*> regions;
  Analytics analytics;
  bool has_analytics = false;
  for (GstMeta* const meta : metas) {
    if (meta->info->api == GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE) {
      regions.push_back(reinterpret_cast<GstVideoRegionOfInterestMeta*>(meta));
    } else if (is_analytics_meta(meta)) {
      collect_analytics(meta, analytics, left_out);
      has_analytics = true;
    } else if (last_with_bytes != metas.rend() && meta == *last_with_bytes) {
      g_autoptr(GstStructure) rest = gst_structure_copy(fields_of(meta));
      application = take_application_bytes(rest);
      if (gst_structure_n_fields(rest) > 0) write_custom(rest, records, left_out);
    } else {
      write_meta(meta, records, left_out);
    }
  }
  const LabelReader labels(buffer);
  write_regions(regions, analytics, labels, records, left_out);
  if (has_analytics) write_analytics(analytics, labels, records);
  out = envelope::join({application, records});
  return left_out;
}

ReceivedMetas::ReceivedMetas(Bytes metadata, guint width, guint height) {
  if (metadata.empty()) return;
  holder_ = Ref(gst_buffer_new());
  GstBuffer* const buffer = holder_.get();
  LabelWriter labels;
  RegionReader regions(buffer, labels);
  const auto [application, records] = envelope::split(metadata);
  for (Record& record : envelope::read_records(records)) {
    Cursor& body = record.body;
    switch (record.tag) {
      case Tag::serialized: read_serialized(body, buffer, left_out_); break;
      case Tag::region: regions.read_region(body); break;
      case Tag::region_parameter:
        if (!regions.read_parameter(body)) left_out_.emplace_back("parameter of a region");
        break;
      case Tag::crop: read_crop(body.take<Rectangle>(), width, height, buffer); break;
      case Tag::analytics:
        if (analytics_) violation("it sent too many analytics");
        analytics_ = read_analytics(body, labels);
        break;
      case Tag::custom:
        if (auto name = read_custom_meta(body, buffer)) left_out_.push_back(std::move(*name));
        break;
      default: read_plain_meta(record, buffer);
    }
  }
  add_application_bytes(application, buffer);
  lacks_analytics_tracks_ = !regions.complete(analytics_);
  labels.finish(buffer);
  has_stand_in_labels_ = labels.has_stand_ins();
}

void ReceivedMetas::add_to(GstBuffer* buffer) const {
  if (holder_) gst_buffer_copy_into(buffer, holder_.get(), GST_BUFFER_COPY_META, 0, -1);
  if (analytics_) add_analytics_meta(*analytics_, buffer);
}

}  // namespace cudaring::gst
