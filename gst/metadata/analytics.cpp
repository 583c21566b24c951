#include "gst/metadata/analytics.hpp"

#include <gst/analytics/analytics.h>
#include <gst/video/video.h>

#include <algorithm>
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

/// Regions by their labels, to find one that is the same as another. A scaler rounds a detection
/// and a region of interest each in its own way, so the edges may differ a little.
class RegionIndex {
 public:
  void add(const Region& region) { boxes_.emplace(region.label, envelope::covering(region)); }

  [[nodiscard]] bool has(const Region& region) const {
    const envelope::Rectangle wanted = envelope::covering(region);
    const auto near = [](int64_t a, int64_t b) { return std::abs(a - b) <= 2; };
    const auto [first, end] = boxes_.equal_range(region.label);
    return std::any_of(first, end, [&](const auto& entry) {
      const envelope::Rectangle& box = entry.second;
      return near(box.x, wanted.x) && near(box.y, wanted.y) && near(box.width, wanted.width) &&
             near(box.height, wanted.height);
    });
  }

 private:
  std::multimap<std::string, envelope::Rectangle> boxes_;
};

Region region_of(GstAnalyticsMtd& part) {
  const Detection box = detection_of(part);
  Region region{label_of(gst_analytics_od_mtd_get_obj_type(&part)), double(box.x), double(box.y),
                double(box.width), double(box.height)};
  if (box.confidence >= 0 && std::isfinite(box.confidence)) region.confidence = box.confidence;
  return region;
}

RegionIndex regions_of_interest_on(GstBuffer* buffer) {
  RegionIndex index;
  gpointer state = nullptr;
  while (const GstMeta* const meta = gst_buffer_iterate_meta_filtered(
             buffer, &state, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE)) {
    const auto& roi = *reinterpret_cast<const GstVideoRegionOfInterestMeta*>(meta);
    index.add({label_of(roi.roi_type), double(roi.x), double(roi.y), double(roi.w), double(roi.h)});
  }
  return index;
}

}  // namespace

bool is_analytics_meta(const GstMeta* meta) {
  return meta->info->api == GST_ANALYTICS_RELATION_META_API_TYPE;
}

void write_analytics(GstMeta* meta, GstBuffer* buffer, std::vector<std::byte>& out,
                     std::vector<std::string>& left_out) {
  auto* const analytics = reinterpret_cast<GstAnalyticsRelationMeta*>(meta);
  std::vector<GstAnalyticsMtd> parts = parts_of(analytics, GST_ANALYTICS_MTD_TYPE_ANY);
  check_limit("the number of detections, classifications and tracks", parts.size(), max_parts,
              "parts");

  std::vector<std::byte> body;
  std::map<guint, uint32_t> numbers;  // These three are by the parts' ids.
  std::map<guint, Region> regions;
  std::map<guint, uint64_t> tracks;
  for (GstAnalyticsMtd& part : parts) {
    const GstAnalyticsMtdType type = gst_analytics_mtd_get_mtd_type(&part);
    if (type == gst_analytics_od_mtd_get_mtd_type()) {
      const Region& region = regions[part.id] = region_of(part);
      append_record(body, Part::detection, bytes_of(detection_of(part)), bytes_of(region.label));
    } else if (type == gst_analytics_cls_mtd_get_mtd_type()) {
      if (gst_analytics_cls_mtd_get_length(&part) == 0) continue;
      append_record(body, Part::classification, classes_of(part));
    } else if (type == gst_analytics_tracking_mtd_get_mtd_type()) {
      tracks[part.id] = track_of(part).id;
      append_record(body, Part::track, bytes_of(track_of(part)));
    } else {
      left_out.push_back(std::string("analytics part ") + gst_analytics_mtd_type_get_name(type));
      continue;
    }
    numbers.emplace(part.id, static_cast<uint32_t>(numbers.size()));
  }

  for (const auto& [from, number] : numbers) {
    GstAnalyticsMtd to;
    for (gpointer state = nullptr;
         gst_analytics_relation_meta_get_direct_related(analytics, from, GST_ANALYTICS_REL_TYPE_ANY,
                                                        GST_ANALYTICS_MTD_TYPE_ANY, &state, &to);) {
      if (!numbers.contains(to.id)) continue;
      const uint32_t types = gst_analytics_relation_meta_get_relation(analytics, from, to.id);
      append_record(body, Part::relation, bytes_of(Relation{number, numbers.at(to.id), types}));
      for (const auto& [box, of_track] : {std::pair(from, to.id), {to.id, from}}) {
        if (regions.contains(box) && tracks.contains(of_track))
          regions[box].track_id = tracks[of_track];
      }
    }
  }
  envelope::add_record(out, envelope::Tag::analytics, body);

  const RegionIndex present = regions_of_interest_on(buffer);
  for (const auto& [id, region] : regions) {
    if (!present.has(region)) envelope::add_region(out, region);
  }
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
    present.add(region_of(part));

  for (const Region& region : regions) {
    if (present.has(region)) continue;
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
