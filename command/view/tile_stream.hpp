#pragma once

#include "view/camera_reader.hpp"
#include "view/region_matcher.hpp"
#include "view/shared.hpp"

namespace cudaring::command {

/// One tile's pictures for one viewer: the camera's packets if the browser decodes them, and
/// otherwise JPEGs of the frames.
class TileStream {
 public:
  TileStream(Timeout latency, JpegEncoders& encoders, CameraReader::CodecTest browser_decodes);

  /// Follows a new survey, and retries whatever has failed. Call it before the rest.
  void update(const Tile& tile, uint32_t jpeg_side);

  /// The pictures to send now. It does not wait.
  std::vector<MatchedPicture> take_due();

  /// The tile's part of the status message.
  [[nodiscard]] Fields status() const;

 private:
  void read_packets();
  void read_jpeg();

  JpegEncoders& encoders_;
  const CameraReader::CodecTest browser_decodes_;
  Tile tile_;
  uint32_t jpeg_side_ = 0;

  std::optional<CameraReader> camera_;
  std::shared_ptr<JpegEncoder> encoder_;
  std::shared_ptr<const Picture> last_jpeg_;
  RegionMatcher matcher_;
  bool has_own_regions_ = false;
  std::string error_;  // Why the last attempt gave no picture.
};

}  // namespace cudaring::command
