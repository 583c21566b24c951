// GstAnalyticsRelationMeta, to and from its record.
#pragma once

#include <gst/gst.h>

#include <string>
#include <variant>
#include <vector>

#include "base/records.hpp"
#include "gst/metadata/labels.hpp"

namespace cudaring::gst {

/// What crosses a ring of that meta. GStreamer keeps a byte for each pair of parts, so the meta
/// itself is read once and written once, and all other work is done on this.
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

/// Appends what the meta has. Adds the names of the parts that cannot cross to `left_out`.
void collect_analytics(GstMeta* meta, Analytics& analytics, std::vector<std::string>& left_out);

void add_empty_analytics_meta(size_t room_for_parts, GstBuffer* buffer);

/// Fills the buffer's meta if it has one, which has to be empty, and else a new one.
void add_analytics_meta(const Analytics& analytics, GstBuffer* buffer);

void write_analytics(const Analytics& analytics, const LabelReader& labels,
                     std::vector<std::byte>& records);

Analytics read_analytics(Cursor body, LabelWriter& labels);

}  // namespace cudaring::gst
