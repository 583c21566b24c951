#include "rings.hpp"

#include <set>

#include "base/fail.hpp"
#include "base/region_ring.hpp"
#include "cudaring/tensor.hpp"

namespace cudaring::command {
namespace {

std::vector<std::string> addresses_at(const std::filesystem::path& place) {
  std::error_code error;
  if (!std::filesystem::is_directory(place, error)) return {place};
  std::vector<std::string> addresses = sockets_in(place, error);
  if (error) fail(ErrorCode::address, "Cannot list {}: {}", place.string(), error.message());
  for (std::string& name : addresses) name = place / name;
  return addresses;
}

}  // namespace

std::vector<RingAnswer> survey(const SurveyOptions& options) {
  std::vector<std::string> addresses;
  std::set<std::string> seen;
  for (const std::string& place : options.places) {
    for (const std::string& address : addresses_at(place)) {
      if (seen.insert(address).second) addresses.push_back(address);
    }
  }
  return query_each(addresses, options.timeout);
}

Fields as_fields(const RingAnswer& ring) {
  Fields fields{{"address", ring.address}};
  for (const Field& field : ring.stats ? to_fields(*ring.stats) : Fields{{"error", ring.error}})
    fields.set(field.name, field.value);
  return fields;
}

std::optional<double> rate_between(const RingAnswer& last, const RingAnswer& next) {
  if (!last.stats || !next.stats || last.stats->stream_id != next.stats->stream_id ||
      last.stats->frames > next.stats->frames)
    return std::nullopt;
  return double(next.stats->frames - last.stats->frames) * 1e9 /
         double(next.time_ns - last.time_ns);
}

std::string content_of(const ProducerStats& stats) {
  const std::string& format = stats.format;
  if (format == regions_media_type) return "regions";
  if (has_packets(stats)) return format.empty() ? "bytes" : format;
  if (format == tensor_format) return "tensors";
  return fmt::format("{} {}x{}", format, stats.width, stats.height);
}

std::string source_of(const ProducerStats& stats) {
  const std::string& state = stats.source_state;
  const std::string& error = stats.source_error;
  if (error.empty()) return state;
  return state + (state == name_of(SourceState::live) ? ", after: " : ": ") + error;
}

}  // namespace cudaring::command
