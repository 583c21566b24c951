#include "gst/metadata/regions.hpp"

#include <gst/analytics/analytics.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/envelope.hpp"
#include "gst/gobject/buffers.hpp"
#include "gst/metadata/peer_text.hpp"

namespace cudaring::gst {
namespace {

using RegionMeta = GstVideoRegionOfInterestMeta;

/// The ROI parameter for what the meta has no field for: confidence, track id and fractional box.
constexpr const char* detection_parameter = "detection";

constexpr float no_confidence = -1;

/// The most detections and tracks that a source makes from a frame's regions. An analytics meta has
/// a byte for each pair of its parts, which every copy of the buffer repeats: 16 MB at this limit.
constexpr size_t max_added_parts = limits::regions;

// The "detection" parameter.

/// Null if the region has only a label and whole-pixel coordinates.
GstStructure* make_parameter(const Region& region) {
  const envelope::Rectangle place = envelope::covering(region);
  const bool has_fractions = region.x != place.x || region.y != place.y ||
                             region.width != place.width || region.height != place.height;
  if (!region.confidence && !region.track_id && !has_fractions) return nullptr;
  GstStructure* const fields = gst_structure_new_empty(detection_parameter);
  if (region.confidence)
    gst_structure_set(fields, "confidence", G_TYPE_DOUBLE, *region.confidence, nullptr);
  if (region.track_id)
    gst_structure_set(fields, "track_id", G_TYPE_UINT64, *region.track_id, nullptr);
  if (has_fractions) {
    gst_structure_set(fields, "x", G_TYPE_DOUBLE, region.x, "y", G_TYPE_DOUBLE, region.y, "w",
                      G_TYPE_DOUBLE, region.width, "h", G_TYPE_DOUBLE, region.height, nullptr);
  }
  return fields;
}

/// A field that is a number of any type, as a double or a uint64_t.
template <class Number>
std::optional<Number> number_in(const GstStructure* fields, const char* name) {
  constexpr bool is_double = std::is_same_v<Number, double>;
  const GValue* const value = gst_structure_get_value(fields, name);
  if (!value) return std::nullopt;
  GValue converted = G_VALUE_INIT;
  g_value_init(&converted, is_double ? G_TYPE_DOUBLE : G_TYPE_UINT64);
  if (!g_value_transform(value, &converted)) return std::nullopt;
  if constexpr (is_double) {
    return g_value_get_double(&converted);
  } else {
    return g_value_get_uint64(&converted);
  }
}

/// The fractional box that the parameter gives for `whole`. Nothing if it has none, or if an
/// element has since moved the whole-pixel one.
std::optional<Region> exact_box_in(const GstStructure* fields, const Region& whole) {
  Region exact;
  for (const auto& [name, number] :
       {std::pair("x", &exact.x), {"y", &exact.y}, {"w", &exact.width}, {"h", &exact.height}}) {
    const std::optional<double> given = number_in<double>(fields, name);
    if (!given) return std::nullopt;
    *number = *given;
  }
  if (envelope::fault_in_numbers(exact) || envelope::covering(exact) != envelope::covering(whole))
    return std::nullopt;
  return exact;
}

/// The meta's region, with what its parameter adds. It has no label.
Region region_of(RegionMeta& meta) {
  Region region{"", double(meta.x), double(meta.y), double(meta.w), double(meta.h)};
  const GstStructure* const fields =
      gst_video_region_of_interest_meta_get_param(&meta, detection_parameter);
  if (!fields) return region;
  region = exact_box_in(fields, region).value_or(region);
  const std::optional<double> confidence = number_in<double>(fields, "confidence");
  if (confidence && std::isfinite(*confidence)) region.confidence = confidence;
  region.track_id = number_in<uint64_t>(fields, "track_id");
  return region;
}

/// A copy of the parameter, less the fields that region_of() has put in `region`.
GstStructure* other_fields(const GstStructure* fields, const Region& region) {
  GstStructure* const rest = gst_structure_copy(fields);
  if (number_in<double>(fields, "confidence")) gst_structure_remove_field(rest, "confidence");
  if (number_in<uint64_t>(fields, "track_id")) gst_structure_remove_field(rest, "track_id");
  if (exact_box_in(fields, region)) gst_structure_remove_fields(rest, "x", "y", "w", "h", nullptr);
  return rest;
}

// The detections.

Region region_of(const Analytics::Box& box) {
  Region region{"", double(box.x), double(box.y), double(std::max(box.width, 0)),
                double(std::max(box.height, 0))};
  if (box.confidence >= 0 && std::isfinite(box.confidence)) region.confidence = box.confidence;
  return region;
}

/// An analytics detection, prepared for matching against the regions of interest.
struct Detected {
  uint32_t part;  ///< Its index in the analytics.
  GQuark label;
  Region region;                    ///< With no label, and the id of its newest track.
  std::vector<uint64_t> track_ids;  ///< Oldest first.
  bool is_matched = false;

  [[nodiscard]] bool has_track(uint64_t id) const { return std::ranges::count(track_ids, id) > 0; }
};

std::vector<Detected> detections_in(const Analytics& analytics) {
  std::multimap<uint32_t, uint32_t> related;
  for (const auto [from, to, types] : analytics.relations) related.insert({{from, to}, {to, from}});

  std::vector<Detected> detections;
  for (uint32_t part = 0; part < analytics.parts.size(); ++part) {
    const auto* const found = std::get_if<Analytics::Detection>(&analytics.parts[part]);
    if (!found) continue;
    Detected& detected =
        detections.emplace_back(Detected{part, found->label, region_of(found->box)});
    std::map<uint32_t, uint64_t> tracks;  // In the order in which they were added.
    for (auto [other, end] = related.equal_range(part); other != end; ++other) {
      if (const auto* const track = std::get_if<Analytics::Track>(&analytics.parts[other->second]))
        tracks[other->second] = track->id;
    }
    for (const auto& [index, id] : tracks) detected.track_ids.push_back(id);
    if (!tracks.empty()) detected.region.track_id = detected.track_ids.back();
  }
  return detections;
}

/// Matches each region of interest to the detection of the same object, or to null. Each detection
/// is used once. A scaler rounds the two forms differently, so edges may differ a little.
std::vector<Detected*> match(std::span<RegionMeta* const> metas,
                             std::vector<Detected>& detections) {
  using Key = std::array<int64_t, 5>;  // The label, x, y, width and height.
  std::multimap<Key, Detected*> unmatched;
  for (Detected& detected : detections) {
    const auto [x, y, width, height] = envelope::covering(detected.region);
    unmatched.emplace(Key{detected.label, x, y, width, height}, &detected);
  }
  const auto take_nearest = [&](const RegionMeta& meta, int64_t slack) -> Detected* {
    const Key wanted{meta.roi_type, meta.x, meta.y, meta.w, meta.h};
    auto best = unmatched.end();
    int64_t least = INT64_MAX;
    for (int64_t x = wanted[1] - slack; x <= wanted[1] + slack; ++x) {
      for (int64_t y = wanted[2] - slack; y <= wanted[2] + slack; ++y) {
        const Key last{wanted[0], x, y, wanted[3] + slack, wanted[4] + slack};
        // Visit only the first of equal keys, so that many identical boxes cost no more.
        for (auto one =
                 unmatched.lower_bound({wanted[0], x, y, wanted[3] - slack, wanted[4] - slack});
             one != unmatched.end() && one->first <= last;
             one = unmatched.upper_bound(one->first)) {
          int64_t distance = 0;
          for (size_t i = 1; i < wanted.size(); ++i)
            distance += std::abs(one->first[i] - wanted[i]);
          if (std::abs(one->first[4] - wanted[4]) <= slack && distance < least)
            std::tie(best, least) = std::pair(one, distance);
        }
      }
    }
    if (best == unmatched.end()) return nullptr;
    Detected* const found = unmatched.extract(best).mapped();
    found->is_matched = true;
    return found;
  };

  std::vector<Detected*> matches(metas.size());
  for (const int64_t slack : {0, 2}) {
    for (size_t i = 0; i < metas.size() && !unmatched.empty(); ++i) {
      if (!matches[i]) matches[i] = take_nearest(*metas[i], slack);
    }
  }
  return matches;
}

/// Merges a detection into its region. A scaler drops the parameter, and a tracker updates only the
/// analytics. But a track id that only the parameter has was set after the source, so it wins.
void add_findings(const Detected& detected, Region& region) {
  if (!region.confidence) region.confidence = detected.region.confidence;
  if (!region.track_id || detected.has_track(*region.track_id))
    region.track_id = detected.region.track_id;
}

void write_parameter(const GstStructure* parameter, std::vector<std::byte>& records,
                     std::vector<std::string>& left_out) {
  const std::string text =
      take_string(gst_structure_serialize_full(parameter, GST_SERIALIZE_FLAG_STRICT));
  if (text.empty()) {
    left_out.push_back(fmt::format("parameter {} of a region", gst_structure_get_name(parameter)));
  } else {
    append_record(records, envelope::Tag::region_parameter, bytes_of(text));
  }
}

/// A region for each of `metas`, merged with its detection, and then one for each other detection.
std::vector<Region> merged_regions(std::span<RegionMeta* const> metas, const Analytics& analytics,
                                   const LabelReader& labels) {
  std::vector<Detected> detections = detections_in(analytics);
  const std::vector<Detected*> matches = match(metas, detections);
  std::vector<Region> regions;
  regions.reserve(std::max(metas.size(), detections.size()));
  for (size_t i = 0; i < metas.size(); ++i) {
    Region& region = regions.emplace_back(region_of(*metas[i]));
    region.label = labels.label_of(metas[i]->roi_type);
    if (matches[i]) add_findings(*matches[i], region);
  }
  for (const Detected& detected : detections) {
    if (!detected.is_matched)
      regions.emplace_back(detected.region).label = labels.label_of(detected.label);
  }
  return regions;
}

}  // namespace

std::vector<Region> regions_on(GstBuffer* buffer) {
  std::vector<RegionMeta*> metas;
  Analytics analytics;
  std::vector<std::string> other_parts;
  for (gpointer state = nullptr; GstMeta* const meta = gst_buffer_iterate_meta(buffer, &state);) {
    if (meta->info->api == GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE) {
      metas.push_back(reinterpret_cast<RegionMeta*>(meta));
    } else if (is_analytics_meta(meta)) {
      collect_analytics(meta, analytics, other_parts);
    }
  }
  return merged_regions(metas, analytics, LabelReader(buffer));
}

Ref<GstBuffer> with_regions_added(Ref<GstBuffer> buffer, std::span<const Region> regions) {
  // The analytics move to a new meta with room for all, since a meta grows in slow, small steps.
  const Ref earlier(gst_buffer_new());
  copy_analytics(buffer.get(), earlier.get());
  buffer = writable(std::move(buffer));
  size_t earlier_parts = 0;
  if (auto* const meta = gst_buffer_get_analytics_relation_meta(buffer.get())) {
    earlier_parts = gst_analytics_relation_get_length(meta);
    gst_buffer_remove_meta(buffer.get(), reinterpret_cast<GstMeta*>(meta));
  }

  LabelWriter labels(buffer.get());
  RegionReader reader(buffer.get(), labels);
  for (const Region& region : regions) reader.add(region);
  labels.finish(buffer.get());
  std::optional<Analytics> added;
  reader.complete(added);
  const Analytics analytics = std::move(added).value_or(Analytics());
  add_empty_analytics_meta(earlier_parts + analytics.parts.size(), buffer.get());
  copy_analytics(earlier.get(), buffer.get());
  add_analytics_meta(analytics, buffer.get());
  return buffer;
}

void write_regions(std::span<RegionMeta* const> metas, const Analytics& analytics,
                   const LabelReader& labels, std::vector<std::byte>& records,
                   std::vector<std::string>& left_out) {
  const std::vector<Region> regions = merged_regions(metas, analytics, labels);
  for (size_t i = 0; i < metas.size(); ++i) {
    RegionMeta& meta = *metas[i];
    envelope::add_region(records, {regions[i], meta.id, meta.parent_id});
    const GstStructure* const own =
        gst_video_region_of_interest_meta_get_param(&meta, detection_parameter);
    g_autoptr(GstStructure) rest = own ? other_fields(own, regions[i]) : nullptr;
    if (rest && gst_structure_n_fields(rest) > 0) write_parameter(rest, records, left_out);
    for (const GList* item = meta.params; item; item = item->next) {
      if (item->data != own) write_parameter(GST_STRUCTURE(item->data), records, left_out);
    }
  }
  for (const Region& detected : std::span(regions).subspan(metas.size()))
    envelope::add_region(records, {detected});
}

void RegionReader::read_region(Cursor body) {
  auto [region, id, parent_id] = envelope::read_region(body);
  region.label = checked_name(bytes_of(region.label));
  RegionMeta& meta = add(std::move(region));
  meta.id = id;
  meta.parent_id = parent_id;
}

RegionMeta& RegionReader::add(Region region) {
  const auto [x, y, width, height] = envelope::covering(region);
  RegionMeta* const meta = gst_buffer_add_video_region_of_interest_meta_id(
      buffer_, labels_.quark_of(region.label), x, y, width, height);
  if (GstStructure* const parameter = make_parameter(region))
    gst_video_region_of_interest_meta_add_param(meta, parameter);
  regions_.push_back(std::move(region));
  metas_.push_back(meta);
  return *meta;
}

bool RegionReader::read_parameter(Cursor body) {
  if (metas_.empty()) violation("it sent a region's parameter without the region");
  g_autoptr(GstStructure) parameter =
      gst_structure_new_from_string(checked_text(body.rest()).c_str());
  if (!parameter) return false;
  GstStructure* const own =
      gst_structure_has_name(parameter, detection_parameter)
          ? gst_video_region_of_interest_meta_get_param(metas_.back(), detection_parameter)
          : nullptr;
  if (!own) {
    gst_video_region_of_interest_meta_add_param(metas_.back(), std::exchange(parameter, nullptr));
    return true;
  }
  for (gint i = 0; i < gst_structure_n_fields(parameter); ++i) {
    const char* const name = gst_structure_nth_field_name(parameter, i);
    gst_structure_set_value(own, name, gst_structure_get_value(parameter, name));
  }
  return true;
}

bool RegionReader::complete(std::optional<Analytics>& analytics) const {
  if (regions_.empty() || regions_.size() > limits::regions) return true;
  const size_t tracks = std::ranges::count_if(
      regions_, [](const Region& region) { return region.track_id.has_value(); });
  const bool has_room_for_tracks = regions_.size() + tracks <= max_added_parts;
  bool is_complete = true;
  if (!analytics) analytics.emplace();
  std::vector<Detected> detections = detections_in(*analytics);
  const std::vector<Detected*> matches = match(metas_, detections);
  const auto add_part = [&](auto part) {
    analytics->parts.emplace_back(part);
    return static_cast<uint32_t>(analytics->parts.size() - 1);
  };
  for (size_t i = 0; i < regions_.size(); ++i) {
    const Region& region = regions_[i];
    const RegionMeta& meta = *metas_[i];
    const auto confidence = static_cast<float>(
        std::clamp<double>(region.confidence.value_or(no_confidence), -1e30, 1e30));
    const Analytics::Box box{int32_t(meta.x), int32_t(meta.y), int32_t(meta.w), int32_t(meta.h), 0,
                             confidence};
    const uint32_t part =
        matches[i] ? matches[i]->part : add_part(Analytics::Detection{box, meta.roi_type});
    if (!region.track_id || (matches[i] && matches[i]->has_track(*region.track_id))) continue;
    if (!has_room_for_tracks) {
      is_complete = false;
      continue;
    }
    const uint32_t track =
        add_part(Analytics::Track{*region.track_id, GST_CLOCK_TIME_NONE, GST_CLOCK_TIME_NONE});
    analytics->relations.push_back({part, track, GST_ANALYTICS_REL_TYPE_RELATE_TO});
  }
  return is_complete;
}

}  // namespace cudaring::gst
