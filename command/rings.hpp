// What the commands that look at many rings share.
#pragma once

#include "base/enum_names.hpp"
#include "base/survey.hpp"
#include "commands.hpp"

namespace cudaring::command {

/// Queries each ring in `options.places` once, including the rings in folders.
std::vector<RingAnswer> survey(const SurveyOptions& options);

/// The address, and then the stats or the error.
Fields as_fields(const RingAnswer& ring);

/// Frames a second. Nothing unless the same producer gave both answers.
std::optional<double> rate_between(const RingAnswer& last, const RingAnswer& next);

inline bool has_packets(const ProducerStats& stats) {
  return stats.kind == RingKind::packets;
}

/// Such as "NV12 1280x720", "tensors" or "video/x-h264".
std::string content_of(const ProducerStats& stats);

/// The source's state and its last error. Empty if the producer reports none.
std::string source_of(const ProducerStats& stats);

inline bool is_cameras_frames(const ProducerStats& stats) {
  return stats.kind == RingKind::frames && !stats.source_state.empty();
}

}  // namespace cudaring::command
