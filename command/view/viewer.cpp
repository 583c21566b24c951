#include "view/viewer.hpp"

#include "view/messages.hpp"

namespace cudaring::command {
namespace {

/// All rings are polled this often. A screen is no quicker, and many pictures share one write.
constexpr Timeout turn_interval = 10ms;

/// The more tiles share the window, the smaller their JPEGs can be.
uint32_t jpeg_side_for(size_t tiles) {
  if (tiles == 1) return 1920;
  return tiles <= 4 ? 1280 : 640;
}

}  // namespace

Viewer::Viewer(const ViewOptions& options, SharedByViewers& shared, ViewerRequest request)
    : request_(std::move(request)),
      latency_(options.latency),
      encoders_(shared.encoders),
      survey_(shared.surveys.get(options.places)) {}

std::string_view Viewer::next_messages() {
  std::this_thread::sleep_for(next_turn_.remaining());
  next_turn_ = Deadline(turn_interval);
  messages_.clear();
  if (auto latest = survey_->latest(); latest != report_) {
    report_ = std::move(latest);
    follow(*report_);
  }
  for (auto& [name, stream] : streams_) {
    for (const MatchedPicture& picture : stream.take_due())
      append_picture(messages_, name, picture);
  }
  return messages_;
}

/// Starts and stops the tiles' streams, and writes the status, which announces a tile to the page.
void Viewer::follow(const TileSurvey::Report& report) {
  std::map<std::string, TileStream> before = std::exchange(streams_, {});
  const uint32_t jpeg_side = jpeg_side_for(request_.only.empty() ? report.tiles.size() : 1);
  std::vector<Fields> statuses;
  for (const Tile& tile : report.tiles) {
    if (!request_.only.empty() && tile.name != request_.only) continue;
    streams_.insert(before.extract(tile.name));
    const auto browser_decodes = std::bind_front(&Viewer::decodes, this, tile.name);
    TileStream& stream =
        streams_.try_emplace(tile.name, latency_, encoders_, browser_decodes).first->second;
    stream.update(tile, jpeg_side);
    statuses.push_back(stream.status());
  }
  append_status(messages_, std::move(statuses), report.problem);
}

bool Viewer::decodes(const std::string& tile, const std::string& codec) const {
  const std::set<std::string>& lacks = request_.lacks;
  return !lacks.contains("webcodecs") && !lacks.contains(codec) &&
         !lacks.contains(codec + "/" + tile);
}

}  // namespace cudaring::command
