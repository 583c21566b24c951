// `cudaring ls`: a line for each ring.
#include "json.hpp"
#include "rings.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

/// Explains why a socket gave no statistics.
std::string silence_of(const RingAnswer& ring) {
  if (ring.cause == ErrorCause::abandoned) return "dead: its producer is gone";
  return ring.cause == ErrorCause::unresponsive ? "frozen: its producer does not answer"
                                                : ring.error;
}

std::vector<std::string> row_of(const RingAnswer& ring) {
  if (!ring.stats) return {printable(ring.address), "-", "-", "-", "-", "-", "-", silence_of(ring)};
  const ProducerStats& stats = *ring.stats;
  const auto age_ns = stats.last_frame_age_ns;
  const std::string source = source_of(stats);
  return {printable(ring.address),
          std::string(name_of(stats.kind)),
          age_ns == no_time ? "-" : content_of(stats),
          age_ns == no_time ? "-" : seconds(age_ns),
          has_packets(stats) ? seconds(stats.history_ns) : "-",
          std::to_string(stats.consumers.size()),
          is_cameras_frames(stats) ? std::string(name_of(stats.demand)) : "-",
          source.empty() ? "-" : source};
}

}  // namespace

int list(const SurveyOptions& options) {
  for (const std::string& place : options.places) {
    if (!std::filesystem::exists(place))
      throw std::runtime_error("There is no " + without_uri(place));
  }
  const std::vector<RingAnswer> rings = survey(options);
  if (options.json) {
    std::vector<Fields> all(rings.size());
    std::ranges::transform(rings, all.begin(), as_fields);
    return print(to_json({{"rings", all}}) + "\n") ? 0 : 1;
  }
  Rows rows{{"RING", "KIND", "CONTENT", "AGE", "HISTORY", "CONSUMERS", "DECODES", "STATE"}};
  std::ranges::transform(rings, std::back_inserter(rows), row_of);
  return print(table(rows, "")) ? 0 : 1;
}

}  // namespace cudaring::command
