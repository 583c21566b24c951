#include "view/tile_stream.hpp"

namespace cudaring::command {

TileStream::TileStream(Timeout latency, JpegEncoders& encoders,
                       CameraReader::CodecTest browser_decodes)
    : encoders_(encoders), browser_decodes_(std::move(browser_decodes)), matcher_(latency) {}

void TileStream::update(const Tile& tile, uint32_t jpeg_side) {
  if (tile.address != tile_.address || tile.video_address.empty()) camera_.reset();
  if (tile.address != tile_.address || jpeg_side != jpeg_side_) encoder_.reset();
  tile_ = tile;
  jpeg_side_ = jpeg_side;
  try {
    if (!camera_ && !tile.video_address.empty())
      camera_.emplace(tile.video_address, browser_decodes_);
    matcher_.follow(tile);
  } catch (const Error& error) {
    error_ = error.what();
  }
}

std::vector<MatchedPicture> TileStream::take_due() {
  if (camera_) read_packets();
  if (tile_.has_pictures && (tile_.video_address.empty() || (camera_ && camera_->needs_jpeg()))) {
    read_jpeg();
  } else {
    encoder_.reset();
  }
  return matcher_.take_due();
}

void TileStream::read_packets() try {
  for (Picture& picture : camera_->read()) {
    matcher_.push(std::move(picture));
    error_.clear();
  }
} catch (const Error& error) {
  error_ = error.what();
  camera_.reset();
}

void TileStream::read_jpeg() {
  if (!encoder_) encoder_ = encoders_.get(tile_.address, jpeg_side_);
  const auto [picture, error] = encoder_->latest();
  error_ = error;
  if (!picture || std::exchange(last_jpeg_, picture) == picture) return;
  has_own_regions_ |= !picture->own_regions.regions.empty();
  matcher_.push(*picture);
}

Fields TileStream::status() const {
  std::vector<Fields> models;
  if (has_own_regions_) models.push_back({{"name", std::string()}});
  for (const ModelRing& model : tile_.models) models.push_back({{"name", model.name}});
  return {{"name", tile_.name},
          {"state", tile_.problem.empty() && !error_.empty() ? "error" : tile_.state},
          {"problem", tile_.problem.empty() ? error_ : tile_.problem},
          {"note", matcher_.note()},
          {"width", tile_.width},
          {"height", tile_.height},
          {"rate", tile_.rate ? Value(*tile_.rate) : Value(no_time)},
          {"models", std::move(models)}};
}

}  // namespace cudaring::command
