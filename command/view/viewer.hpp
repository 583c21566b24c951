#pragma once

#include <set>

#include "commands.hpp"
#include "view/tile_stream.hpp"

namespace cudaring::command {

/// What a page asks for, in the query of its stream's URL.
struct ViewerRequest {
  std::string only;  ///< The one tile that it shows, or empty for all.
  /// What the browser cannot decode: "webcodecs" for any video, a codec string, or "CODEC/TILE".
  std::set<std::string> lacks;
};

/// One page's stream of messages. It has its own consumers of the cameras' packets and of the
/// regions, so the rings keep a slow viewer from costing anyone else.
class Viewer {
 public:
  Viewer(const ViewOptions& options, SharedByViewers& shared, ViewerRequest request);

  /// Waits for a moment, and gives whatever is then to be sent. It is valid until the next call.
  std::string_view next_messages();

 private:
  void follow(const TileSurvey::Report& report);
  [[nodiscard]] bool decodes(const std::string& tile, const std::string& codec) const;

  const ViewerRequest request_;
  const Timeout latency_;
  JpegEncoders& encoders_;
  const std::shared_ptr<TileSurvey> survey_;
  std::shared_ptr<const TileSurvey::Report> report_;
  std::map<std::string, TileStream> streams_;  // By the tile's name.
  Deadline next_turn_{Timeout(0)};
  std::string messages_;
};

}  // namespace cudaring::command
