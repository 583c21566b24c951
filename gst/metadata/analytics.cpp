#include "gst/metadata/analytics.hpp"

#include <gst/analytics/analytics.h>
#include <gst/video/video.h>

#include <algorithm>
#include <map>

#include "base/envelope.hpp"
#include "gst/metadata/peer_text.hpp"

namespace cudaring::gst {
namespace {

// The tags of the records inside an analytics record, part of the wire protocol. Relations come
// last, and refer to the other three kinds by index, counted from 0.
enum Part : uint8_t { detection = 1, classification = 2, track = 3, relation = 4 };

struct Class {  // A classification has any number of these, each followed by its label.
  float confidence;
  uint32_t label_bytes;
};

/// A detection and a track for each region.
constexpr size_t max_parts = 2 * limits::regions;

// From the meta.

Analytics::Detection detection_of(GstAnalyticsMtd& part) {
  Analytics::Box box{};
#if GST_CHECK_VERSION(1, 26, 0)
  gst_analytics_od_mtd_get_oriented_location(&part, &box.x, &box.y, &box.width, &box.height,
                                             &box.rotation, &box.confidence);
#else
  gst_analytics_od_mtd_get_location(&part, &box.x, &box.y, &box.width, &box.height,
                                    &box.confidence);
#endif
  return {box, gst_analytics_od_mtd_get_obj_type(&part)};
}

Analytics::Classification classification_of(GstAnalyticsMtd& part) {
  Analytics::Classification classes;
  for (gsize i = 0; i < gst_analytics_cls_mtd_get_length(&part); ++i) {
    classes.confidences.push_back(gst_analytics_cls_mtd_get_level(&part, i));
    classes.labels.push_back(gst_analytics_cls_mtd_get_quark(&part, i));
  }
  return classes;
}

Analytics::Track track_of(GstAnalyticsMtd& part) {
  Analytics::Track found{};
  gboolean lost = FALSE;
  gst_analytics_tracking_mtd_get_info(&part, &found.id, &found.first_seen, &found.last_seen, &lost);
  found.lost = lost != FALSE ? 1 : 0;
  return found;
}

/// The types to query to find every related part that a ring carries. Each query costs a pass over
/// all pairs of parts.
std::vector<GstAnalyticsMtdType> related_types() {
#if GST_CHECK_VERSION(1, 28, 0)
  return {GST_ANALYTICS_MTD_TYPE_ANY};
#else
  // GStreamer 1.24 logs a critical error if it is asked for related parts of any type.
  return {gst_analytics_od_mtd_get_mtd_type(), gst_analytics_cls_mtd_get_mtd_type(),
          gst_analytics_tracking_mtd_get_mtd_type()};
#endif
}

// To the meta. Each gives the new part's id.

guint add_part(GstAnalyticsRelationMeta* meta, const Analytics::Detection& given) {
  const Analytics::Box& box = given.box;
  GstAnalyticsMtd part{};
#if GST_CHECK_VERSION(1, 26, 0)
  gst_analytics_relation_meta_add_oriented_od_mtd(meta, given.label, box.x, box.y, box.width,
                                                  box.height, box.rotation, box.confidence, &part);
#else
  gst_analytics_relation_meta_add_od_mtd(meta, given.label, box.x, box.y, box.width, box.height,
                                         box.confidence, &part);
#endif
  return part.id;
}

guint add_part(GstAnalyticsRelationMeta* meta, Analytics::Classification given) {
  GstAnalyticsMtd part{};
  gst_analytics_relation_meta_add_cls_mtd(meta, given.labels.size(), given.confidences.data(),
                                          given.labels.data(), &part);
  return part.id;
}

guint add_part(GstAnalyticsRelationMeta* meta, const Analytics::Track& given) {
  GstAnalyticsMtd part{};
  gst_analytics_relation_meta_add_tracking_mtd(meta, given.id, given.first_seen, &part);
  gst_analytics_tracking_mtd_update_last_seen(&part, given.last_seen);
  if (given.lost != 0) gst_analytics_tracking_mtd_set_lost(&part);
  return part.id;
}

// A classification's record.

std::vector<std::byte> write_classes(const Analytics::Classification& given,
                                     const LabelReader& labels) {
  std::vector<std::byte> classes;
  for (size_t i = 0; i < given.labels.size(); ++i) {
    const std::string label = labels.label_of(given.labels[i]);
    append_bytes(classes,
                 bytes_of(Class{given.confidences[i], static_cast<uint32_t>(label.size())}));
    append_bytes(classes, bytes_of(label));
  }
  return classes;
}

Analytics::Classification read_classes(Cursor body, LabelWriter& labels) {
  Analytics::Classification classes;
  do {
    const auto head = body.take<Class>();
    classes.confidences.push_back(head.confidence);
    classes.labels.push_back(labels.quark_of(checked_name(body.take(head.label_bytes))));
  } while (!body.empty());
  return classes;
}

}  // namespace

bool is_analytics_meta(const GstMeta* meta) {
  return meta->info->api == GST_ANALYTICS_RELATION_META_API_TYPE;
}

void collect_analytics(GstMeta* meta, Analytics& analytics, std::vector<std::string>& left_out) {
  auto* const source = reinterpret_cast<GstAnalyticsRelationMeta*>(meta);
  auto& parts = analytics.parts;
  std::map<guint, uint32_t> indices;  // By the parts' ids.
  GstAnalyticsMtd part;
  for (gpointer state = nullptr;
       gst_analytics_relation_meta_iterate(source, &state, GST_ANALYTICS_MTD_TYPE_ANY, &part);) {
    const GstAnalyticsMtdType type = gst_analytics_mtd_get_mtd_type(&part);
    if (type == gst_analytics_od_mtd_get_mtd_type()) {
      parts.emplace_back(detection_of(part));
    } else if (type == gst_analytics_cls_mtd_get_mtd_type()) {
      if (gst_analytics_cls_mtd_get_length(&part) == 0) continue;
      parts.emplace_back(classification_of(part));
    } else if (type == gst_analytics_tracking_mtd_get_mtd_type()) {
      parts.emplace_back(track_of(part));
    } else {
      // A part with no type was erased upstream, and needs no warning.
      if (type != GST_ANALYTICS_MTD_TYPE_ANY)
        left_out.push_back(std::string("analytics part ") + gst_analytics_mtd_type_get_name(type));
      continue;
    }
    indices.emplace(part.id, static_cast<uint32_t>(parts.size() - 1));
  }
  check_limit("the number of detections, classifications and tracks", parts.size(), max_parts,
              "parts");

  for (const GstAnalyticsMtdType type : related_types()) {
    for (const auto& [id, from] : indices) {
      for (gpointer state = nullptr; gst_analytics_relation_meta_get_direct_related(
               source, id, GST_ANALYTICS_REL_TYPE_ANY, type, &state, &part);) {
        const auto to = indices.find(part.id);
        if (to == indices.end()) continue;
        const uint32_t types = gst_analytics_relation_meta_get_relation(source, id, part.id);
        analytics.relations.push_back({from, to->second, types});
      }
    }
  }
}

void add_empty_analytics_meta(size_t room_for_parts, GstBuffer* buffer) {
  // Reserve the space up front, since each growth copies all the relations.
  GstAnalyticsRelationMetaInitParams room{room_for_parts + 1, (room_for_parts + 1) * 128};
  gst_buffer_add_analytics_relation_meta_full(buffer, &room);
}

void add_analytics_meta(const Analytics& analytics, GstBuffer* buffer) {
  if (!gst_buffer_get_analytics_relation_meta(buffer))
    add_empty_analytics_meta(analytics.parts.size(), buffer);
  GstAnalyticsRelationMeta* const meta = gst_buffer_get_analytics_relation_meta(buffer);
  std::vector<guint> ids;
  ids.reserve(analytics.parts.size());
  for (const auto& part : analytics.parts)
    ids.push_back(std::visit([&](const auto& given) { return add_part(meta, given); }, part));
  for (const auto [from, to, types] : analytics.relations) {
    gst_analytics_relation_meta_set_relation(meta, static_cast<GstAnalyticsRelTypes>(types),
                                             ids[from], ids[to]);
  }
}

void copy_analytics(GstBuffer* from, GstBuffer* to) {
  GstMeta* const meta = gst_buffer_get_meta(from, GST_ANALYTICS_RELATION_META_API_TYPE);
  if (!meta) return;
  // Scaling by 1 keeps every part.
  GstVideoInfo size{.width = 1, .height = 1};
  GstVideoMetaTransform same{&size, &size};
  meta->info->transform_func(to, meta, from, gst_video_meta_transform_scale_get_quark(), &same);
}

void write_analytics(const Analytics& analytics, const LabelReader& labels,
                     std::vector<std::byte>& records) {
  std::vector<std::byte> body;
  for (const auto& part : analytics.parts) {
    if (const auto* const found = std::get_if<Analytics::Detection>(&part)) {
      append_record(body, Part::detection, bytes_of(found->box),
                    bytes_of(labels.label_of(found->label)));
    } else if (const auto* const classes = std::get_if<Analytics::Classification>(&part)) {
      append_record(body, Part::classification, write_classes(*classes, labels));
    } else {
      append_record(body, Part::track, bytes_of(std::get<Analytics::Track>(part)));
    }
  }
  for (const Analytics::Relation& one : analytics.relations)
    append_record(body, Part::relation, bytes_of(one));
  append_record(records, envelope::Tag::analytics, body);
}

Analytics read_analytics(Cursor body, LabelWriter& labels) {
  Analytics analytics;
  auto& parts = analytics.parts;
  for (auto& [kind, fields] : envelope::read_records(body.rest())) {
    if (kind == Part::detection) {
      const auto box = fields.take<Analytics::Box>();
      parts.emplace_back(Analytics::Detection{box, labels.quark_of(checked_name(fields.rest()))});
    } else if (kind == Part::classification) {
      parts.emplace_back(read_classes(fields, labels));
    } else if (kind == Part::track) {
      parts.emplace_back(fields.take<Analytics::Track>());
    } else if (kind == Part::relation) {
      const auto one = fields.take<Analytics::Relation>();
      if (one.from >= parts.size() || one.to >= parts.size() || one.types >= 0xff)
        violation("it sent an impossible relation");
      analytics.relations.push_back(one);
    }
    if (parts.size() > max_parts) violation("it sent too many analytics");
  }
  return analytics;
}

}  // namespace cudaring::gst
