#include "view/messages.hpp"

#include "base/records.hpp"
#include "base/region_style.hpp"
#include "json.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

void append_message(std::string& stream, std::string_view json, Bytes data) {
  const std::array lengths{uint32_t(json.size()), uint32_t(data.size())};
  stream.append(as_text(bytes_of(lengths))).append(json).append(as_text(data));
}

// A picture's JSON is formatted here, since to_json() is too slow for thousands of boxes a second.

void end_json_list(std::string& json) {
  if (json.ends_with(',')) json.pop_back();
  json += ']';
}

/// Clips the region to the picture, and leaves it out if it is outside.
void append_box(std::string& json, const Region& region) {
  const double right = region.x + region.width;
  const double bottom = region.y + region.height;
  if (region.x >= 1 || region.y >= 1 || right < 0 || bottom < 0) return;
  fmt::format_to(std::back_inserter(json), R"([{:.4f},{:.4f},{:.4f},{:.4f},"#{:06x}",{}],)",
                 std::max(region.x, 0.0), std::max(region.y, 0.0), std::min(right, 1.0),
                 std::min(bottom, 1.0), region_palette.at(colour_index_of(region)),
                 in_quotes(caption_of(region)));
}

}  // namespace

void append_status(std::string& stream, std::vector<Fields> tiles, const std::string& problem) {
  const Fields status{{"type", std::string("status")},
                      {"tiles", std::move(tiles)},
                      {"problem", problem},
                      {"time_ms", now_ns() / 1'000'000}};
  append_message(stream, to_json(status), {});
}

void append_picture(std::string& stream, const std::string& tile, const MatchedPicture& matched) {
  const Picture& picture = matched.picture;
  std::string json = fmt::format(
      R"({{"type":"picture","tile":{},"codec":"{}","time_us":{},"keyframe":{},"restarts":{},)"
      R"("pixel_aspect":{},"orientation":{},"models":[)",
      in_quotes(tile), picture.codec, picture.key.capture_time_ns / 1000, picture.keyframe,
      picture.restarts, picture.pixel_aspect, in_quotes(picture.orientation));
  for (const auto& [model, regions] : matched.models) {
    json += fmt::format(R"({{"name":{},"boxes":[)", in_quotes(model));
    for (const Region& region : regions) append_box(json, region);
    end_json_list(json);
    json += "},";
  }
  end_json_list(json);
  append_message(stream, json + '}', picture.data);
}

}  // namespace cudaring::command
