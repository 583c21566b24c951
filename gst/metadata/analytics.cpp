#include "gst/metadata/analytics.hpp"

#include <gst/analytics/analytics.h>
#include <gst/video/video.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/envelope.hpp"
#include "gst/metadata/peer_text.hpp"

namespace cudaring::gst {
namespace {

// The records within the meta's, and their structs, are part of the wire protocol. The first three
// kinds are numbered from 0 in their order, and the relations come last.
enum Part : uint8_t { detection = 1, classification = 2, track = 3, relation = 4 };

struct Detection {  // Followed by its label.
  int32_t x, y, width, height;
  float rotation, confidence;
};

struct Class {  // A classification has any number of these, each followed by its label.
  float confidence;
  uint32_t label_bytes;
};

struct Track {
  uint64_t id, first_seen, last_seen, lost;
};

struct Relation {
  uint32_t from, to, types;
};

/// A detection and a track for each region. GStreamer keeps a byte for each pair of them.
constexpr size_t max_parts = 2 * limits::regions;

constexpr float no_confidence = -1;

std::string label_of(GQuark quark) {
  return quark != 0 ? g_quark_to_string(quark) : "";
}

GQuark quark_of(const std::string& label) {
  return label.empty() ? 0 : g_quark_from_string(label.c_str());
}

std::vector<GstAnalyticsMtd> parts_of(GstAnalyticsRelationMeta* meta, GstAnalyticsMtdType type) {
  std::vector<GstAnalyticsMtd> parts;
  GstAnalyticsMtd part;
  for (gpointer state = nullptr; gst_analytics_relation_meta_iterate(meta, &state, type, &part);) {
    parts.push_back(part);
  }
  return parts;
}

/// Room is made at once, since growing copies all the relations each time.
GstAnalyticsRelationMeta* add_meta(GstBuffer* buffer, size_t parts) {
  GstAnalyticsRelationMetaInitParams room{parts + 1, (parts + 1) * 128};
  return gst_buffer_add_analytics_relation_meta_full(buffer, &room);
}

Detection detection_of(GstAnalyticsMtd& part) {
  Detection box{};
#if GST_CHECK_VERSION(1, 26, 0)
  gst_analytics_od_mtd_get_oriented_location(&part, &box.x, &box.y, &box.width, &box.height,
                                             &box.rotation, &box.confidence);
#else
  gst_analytics_od_mtd_get_location(&part, &box.x, &box.y, &box.width, &box.height,
                                    &box.confidence);
#endif
  return box;
}

guint add_detection(GstAnalyticsRelationMeta* meta, const Detection& box, GQuark label) {
  GstAnalyticsMtd part{};
#if GST_CHECK_VERSION(1, 26, 0)
  gst_analytics_relation_meta_add_oriented_od_mtd(meta, label, box.x, box.y, box.width, box.height,
                                                  box.rotation, box.confidence, &part);
#else
  gst_analytics_relation_meta_add_od_mtd(meta, label, box.x, box.y, box.width, box.height,
                                         box.confidence, &part);
#endif
  return part.id;
}

Track track_of(GstAnalyticsMtd& part) {
  Track found{};
  gboolean lost = FALSE;
  gst_analytics_tracking_mtd_get_info(&part, &found.id, &found.first_seen, &found.last_seen, &lost);
  found.lost = lost != FALSE ? 1 : 0;
  return found;
}

guint add_track(GstAnalyticsRelationMeta* meta, const Track& given) {
  GstAnalyticsMtd part{};
  gst_analytics_relation_meta_add_tracking_mtd(meta, given.id, given.first_seen, &part);
  gst_analytics_tracking_mtd_update_last_seen(&part, given.last_seen);
  if (given.lost != 0) gst_analytics_tracking_mtd_set_lost(&part);
  return part.id;
}

std::vector<std::byte> classes_of(GstAnalyticsMtd& part) {
  std::vector<std::byte> classes;
  for (gsize i = 0; i < gst_analytics_cls_mtd_get_length(&part); ++i) {
    const std::string label = label_of(gst_analytics_cls_mtd_get_quark(&part, i));
    append_bytes(classes, bytes_of(Class{gst_analytics_cls_mtd_get_level(&part, i),
                                         static_cast<uint32_t>(label.size())}));
    append_bytes(classes, bytes_of(label));
  }
  return classes;
}

guint add_classification(GstAnalyticsRelationMeta* meta, Cursor classes) {
  std::vector<gfloat> confidences;
  std::vector<GQuark> labels;
  do {
    const auto head = classes.take<Class>();
    confidences.push_back(head.confidence);
    labels.push_back(quark_of(checked_name(classes.take(head.label_bytes))));
  } while (!classes.empty());
  GstAnalyticsMtd part{};
  gst_analytics_relation_meta_add_cls_mtd(meta, labels.size(), confidences.data(), labels.data(),
                                          &part);
  return part.id;
}

Region detected_region(GstAnalyticsMtd& part) {
  const Detection box = detection_of(part);
  Region region{label_of(gst_analytics_od_mtd_get_obj_type(&part)), double(box.x), double(box.y),
                double(box.width), double(box.height)};
  if (box.confidence >= 0 && std::isfinite(box.confidence)) region.confidence = box.confidence;
  return region;
}

/// Calls `visit(from, to)` for each pair of related parts of the kinds that cross a ring.
template <class Visit>
void for_each_relation(GstAnalyticsRelationMeta* meta, Visit visit) {
  // GStreamer 1.24 logs a critical error if it is asked for related parts of any type.
  const std::array types = {gst_analytics_od_mtd_get_mtd_type(),
                            gst_analytics_cls_mtd_get_mtd_type(),
                            gst_analytics_tracking_mtd_get_mtd_type()};
  for (GstAnalyticsMtd& from : parts_of(meta, GST_ANALYTICS_MTD_TYPE_ANY)) {
    for (const GstAnalyticsMtdType type : types) {
      GstAnalyticsMtd to;
      for (gpointer state = nullptr; gst_analytics_relation_meta_get_direct_related(
               meta, from.id, GST_ANALYTICS_REL_TYPE_ANY, type, &state, &to);) {
        visit(from, to);
      }
    }
  }
}

/// By the detections' ids.
std::map<guint, Region> detected_regions(GstAnalyticsRelationMeta* meta) {
  std::map<guint, Region> regions;
  for (GstAnalyticsMtd& part : parts_of(meta, gst_analytics_od_mtd_get_mtd_type())) {
    regions[part.id] = detected_region(part);
  }
  for_each_relation(meta, [&](const GstAnalyticsMtd& from, const GstAnalyticsMtd& to) {
    for (auto [box, other] : {std::pair(from, to), {to, from}}) {
      if (regions.contains(box.id) &&
          gst_analytics_mtd_get_mtd_type(&other) == gst_analytics_tracking_mtd_get_mtd_type()) {
        regions[box.id].track_id = track_of(other).id;
      }
    }
  });
  return regions;
}

RegionIndex regions_of_interest_on(GstBuffer* buffer) {
  RegionIndex index;
  gpointer state = nullptr;
  while (const GstMeta* const meta = gst_buffer_iterate_meta_filtered(
             buffer, &state, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE)) {
    index.add(region_of(*reinterpret_cast<const GstVideoRegionOfInterestMeta*>(meta)));
  }
  return index;
}

std::vector<std::byte> analytics_record(GstAnalyticsRelationMeta* meta,
                                        std::vector<std::string>& left_out) {
  std::vector<GstAnalyticsMtd> parts = parts_of(meta, GST_ANALYTICS_MTD_TYPE_ANY);
  check_limit("the number of detections, classifications and tracks", parts.size(), max_parts,
              "parts");

  std::vector<std::byte> body;
  std::map<guint, uint32_t> numbers;  // By the parts' ids.
  for (GstAnalyticsMtd& part : parts) {
    const GstAnalyticsMtdType type = gst_analytics_mtd_get_mtd_type(&part);
    if (type == gst_analytics_od_mtd_get_mtd_type()) {
      append_record(body, Part::detection, bytes_of(detection_of(part)),
                    bytes_of(detected_region(part).label));
    } else if (type == gst_analytics_cls_mtd_get_mtd_type()) {
      if (gst_analytics_cls_mtd_get_length(&part) == 0) continue;
      append_record(body, Part::classification, classes_of(part));
    } else if (type == gst_analytics_tracking_mtd_get_mtd_type()) {
      append_record(body, Part::track, bytes_of(track_of(part)));
    } else {
      // One of no type has been erased on the way.
      if (type != GST_ANALYTICS_MTD_TYPE_ANY)
        left_out.push_back(std::string("analytics part ") + gst_analytics_mtd_type_get_name(type));
      continue;
    }
    numbers.emplace(part.id, static_cast<uint32_t>(numbers.size()));
  }
  for_each_relation(meta, [&](const GstAnalyticsMtd& from, const GstAnalyticsMtd& to) {
    if (!numbers.contains(from.id) || !numbers.contains(to.id)) return;
    const uint32_t types = gst_analytics_relation_meta_get_relation(meta, from.id, to.id);
    append_record(body, Part::relation,
                  bytes_of(Relation{numbers.at(from.id), numbers.at(to.id), types}));
  });
  return body;
}

}  // namespace

void RegionIndex::add(Region region) {
  const int64_t left = envelope::covering(region).x;
  by_left_edge_.emplace(left, std::move(region));
}

const Region* RegionIndex::find(const Region& region) const {
  constexpr int64_t slack = 2;
  const auto near = [](int64_t a, int64_t b) { return std::abs(a - b) <= slack; };
  const envelope::Rectangle wanted = envelope::covering(region);
  const auto end = by_left_edge_.upper_bound(wanted.x + slack);
  const auto found =
      std::find_if(by_left_edge_.lower_bound(wanted.x - slack), end, [&](const auto& entry) {
        const envelope::Rectangle box = envelope::covering(entry.second);
        return near(box.y, wanted.y) && near(box.width, wanted.width) &&
               near(box.height, wanted.height) && entry.second.label == region.label;
      });
  return found == end ? nullptr : &found->second;
}

Region region_of(const GstVideoRegionOfInterestMeta& meta) {
  return {label_of(meta.roi_type), double(meta.x), double(meta.y), double(meta.w), double(meta.h)};
}

RegionIndex detections_on(GstBuffer* buffer) {
  RegionIndex index;
  if (GstAnalyticsRelationMeta* const meta = gst_buffer_get_analytics_relation_meta(buffer)) {
    for (auto& [id, region] : detected_regions(meta)) index.add(std::move(region));
  }
  return index;
}

bool is_analytics_meta(const GstMeta* meta) {
  return meta->info->api == GST_ANALYTICS_RELATION_META_API_TYPE;
}

void write_analytics(GstMeta* meta, GstBuffer* buffer, std::vector<std::byte>& out,
                     std::vector<std::string>& left_out) {
  auto* const analytics = reinterpret_cast<GstAnalyticsRelationMeta*>(meta);
  envelope::add_record(out, envelope::Tag::analytics, analytics_record(analytics, left_out));
  const RegionIndex present = regions_of_interest_on(buffer);
  for (const auto& [id, region] : detected_regions(analytics)) {
    if (!present.find(region)) envelope::add_region(out, region);
  }
}

void move_analytics(GstBuffer* from, GstBuffer* to) {
  GstAnalyticsRelationMeta* const meta = gst_buffer_get_analytics_relation_meta(from);
  if (!meta) return;
  std::vector<std::string> none_left_out;
  read_analytics({analytics_record(meta, none_left_out), "its analytics are cut short"}, to);
  gst_buffer_remove_meta(from, reinterpret_cast<GstMeta*>(meta));
}

void read_analytics(Cursor body, GstBuffer* buffer) {
  std::vector<Record> records;
  while (!body.empty()) records.push_back(body.take_record());
  const size_t count = records.size() - std::ranges::count(records, Part::relation, &Record::tag);
  if (count > max_parts || gst_buffer_get_analytics_relation_meta(buffer))
    violation("it sent too many analytics");

  GstAnalyticsRelationMeta* const meta = add_meta(buffer, count);
  std::vector<guint> ids;
  for (auto& [part, fields] : records) {
    if (part == Part::detection) {
      const auto box = fields.take<Detection>();
      ids.push_back(add_detection(meta, box, quark_of(checked_name(fields.rest()))));
    } else if (part == Part::classification) {
      ids.push_back(add_classification(meta, fields));
    } else if (part == Part::track) {
      ids.push_back(add_track(meta, fields.take<Track>()));
    } else if (part == Part::relation) {
      const auto [from, to, types] = fields.take<Relation>();
      if (from >= ids.size() || to >= ids.size() || types >= 0xff)
        violation("it sent an impossible relation");
      gst_analytics_relation_meta_set_relation(meta, static_cast<GstAnalyticsRelTypes>(types),
                                               ids[from], ids[to]);
    }
  }
}

void add_detections(const std::vector<Region>& regions, GstBuffer* buffer) {
  if (regions.empty() || regions.size() > limits::regions) return;
  GstAnalyticsRelationMeta* meta = gst_buffer_get_analytics_relation_meta(buffer);
  if (!meta) {
    const auto tracked =
        std::ranges::count_if(regions, [](const Region& one) { return one.track_id.has_value(); });
    meta = add_meta(buffer, regions.size() + tracked);
  }
  RegionIndex present;
  for (GstAnalyticsMtd& part : parts_of(meta, gst_analytics_od_mtd_get_mtd_type()))
    present.add(detected_region(part));

  for (const Region& region : regions) {
    if (present.find(region)) continue;
    const auto [x, y, width, height] = envelope::covering(region);
    const auto confidence = static_cast<float>(
        std::clamp<double>(region.confidence.value_or(no_confidence), -1e30, 1e30));
    const guint box = add_detection(
        meta, {int32_t(x), int32_t(y), int32_t(width), int32_t(height), 0, confidence},
        quark_of(region.label));
    if (!region.track_id) continue;
    const guint its_track =
        add_track(meta, {*region.track_id, GST_CLOCK_TIME_NONE, GST_CLOCK_TIME_NONE});
    gst_analytics_relation_meta_set_relation(meta, GST_ANALYTICS_REL_TYPE_RELATE_TO, box,
                                             its_track);
  }
}

}  // namespace cudaring::gst
