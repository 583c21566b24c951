// GstAnalyticsRelationMeta, to and from its record.
#pragma once

#include <gst/gst.h>

#include <string>
#include <variant>
#include <vector>

#include "base/records.hpp"
#include "gst/metadata/labels.hpp"

namespace cudaring::gst {

/// The contents of a GstAnalyticsRelationMeta that a ring carries. GStreamer keeps a byte for each
/// pair of parts, so the meta is read once and written once, and all other work uses this struct.
struct Analytics {
  // Box, Track and Relation are part of the wire protocol.
  struct Box {
    int32_t x, y, width, height;
    float rotation, confidence;
  };
  struct Track {
    uint64_t id, first_seen, last_seen, lost;
  };
  struct Relation {
    uint32_t from, to;  ///< Indices into `parts`.
    uint32_t types;     ///< GstAnalyticsRelTypes.
  };

  struct Detection {
    Box box;
    GQuark label;
  };
  struct Classification {
    std::vector<gfloat> confidences;
    std::vector<GQuark> labels;
  };

  std::vector<std::variant<Detection, Classification, Track>> parts;
  std::vector<Relation> relations;
};

bool is_analytics_meta(const GstMeta* meta);

/// Appends the meta's parts and relations. Adds the names of unsupported parts to `left_out`.
void collect_analytics(GstMeta* meta, Analytics& analytics, std::vector<std::string>& left_out);

void add_empty_analytics_meta(size_t room_for_parts, GstBuffer* buffer);

/// Appends to the buffer's analytics meta, or adds a new one.
void add_analytics_meta(const Analytics& analytics, GstBuffer* buffer);

/// Copies the analytics meta whole, if there is one. Use it in place of GStreamer's copy, which in
/// 1.28.1 erases the detections.
void copy_analytics(GstBuffer* from, GstBuffer* to);

void write_analytics(const Analytics& analytics, const LabelReader& labels,
                     std::vector<std::byte>& records);

Analytics read_analytics(Cursor body, LabelWriter& labels);

}  // namespace cudaring::gst
