// A model's results as lines of JSON, for `record --regions` and `cat`. This is a stored format,
// which docs/reference/regions.md describes. Add members freely, but change none without raising
// the version.
#pragma once

#include <fmt/ranges.h>

#include "base/region_ring.hpp"
#include "text.hpp"

namespace cudaring::command {

inline constexpr int region_file_version = 1;

/// How every such file starts.
inline constexpr std::string_view region_file_start = R"({"format":"cudaring-regions",)";

/// A file's first line.
/// @param video The name of the clip that the file belongs to.
/// @param capture_time_ns Of the clip's first picture.
inline std::string header_line(std::string_view video, int64_t capture_time_ns,
                               std::vector<std::string> models) {
  for (std::string& model : models) model = in_quotes(model);
  return fmt::format(R"({}"version":{},"video":{},"capture_time_ns":{},"models":[{}]}})"
                     "\n",
                     region_file_start, region_file_version, in_quotes(video), capture_time_ns,
                     fmt::join(models, ","));
}

/// @param time_ns Where the result's picture is in the clip.
inline std::string result_line(int64_t time_ns, std::string_view model,
                               const RegionResult& result) {
  std::vector<std::string> regions;
  regions.reserve(result.regions.size());
  for (const auto& [label, x, y, width, height, confidence, track_id] : result.regions) {
    regions.push_back(fmt::format(
        R"({{"label":{},"x":{:.7g},"y":{:.7g},"width":{:.7g},"height":{:.7g},"confidence":{},"track_id":{}}})",
        in_quotes(label), x, y, width, height,
        confidence ? fmt::format("{:.6g}", *confidence) : "null",
        track_id ? std::to_string(*track_id) : "null"));
  }
  return fmt::format(
      R"({{"time":{:.6f},"model":{},"capture_time_ns":{},"origin":[{},{}],"width":{},"height":{},"regions":[{}]}})"
      "\n",
      static_cast<double>(time_ns) / 1e9, in_quotes(model), result.capture_time_ns,
      result.origin.stream_id, result.origin.sequence, result.width, result.height,
      fmt::join(regions, ","));
}

/// The name of the model whose ring is at `address`: "people" for "/run/cameras/door.people".
inline std::string model_at(std::string_view address) {
  return std::string(address.substr(address.find_last_of("./") + 1));
}

}  // namespace cudaring::command
