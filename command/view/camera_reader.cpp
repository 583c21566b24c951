#include "view/camera_reader.hpp"

#include "base/bit_reader.hpp"
#include "base/records.hpp"
#include "gst/camera/ingest/sps.hpp"

namespace cudaring::command {
namespace {

/// A viewer that is further behind a camera skips to a later keyframe.
constexpr Timeout most_lag = std::chrono::seconds(1);
/// A long GOP is read in parts, so that other tiles get their turn.
constexpr size_t most_bytes_at_once = size_t{1} << 20;
/// GST_BUFFER_FLAG_DISCONT, which a camera sets after a loss.
constexpr uint32_t discont_flag = 1U << 6;

/// Such as "avc1.64001f". See ISO/IEC 14496-15, annex E.
std::string codec_string_in_sps(camera::Codec codec, Bytes sps) {
  BitReader bits(sps);
  if (codec == camera::Codec::h264) return fmt::format("avc1.{:06x}", bits.bits(32) & 0xffffff);

  bits.bits(26);  // Up to the tier.
  const char tier = bits.bits(1) == 1 ? 'H' : 'L';
  const uint32_t profile = bits.bits(5);
  uint32_t compatibility = 0;
  for (int bit = 0; bit < 32; ++bit) compatibility |= bits.bits(1) << bit;
  std::string constraints;
  for (int byte = 0; byte < 6; ++byte) constraints += fmt::format(".{:02X}", bits.bits(8));
  while (constraints.ends_with(".00")) constraints.resize(constraints.size() - 3);
  return fmt::format("hev1.{}.{:X}.{}{}{}", profile, compatibility, tier, bits.bits(8),
                     constraints);
}

/// Empty for a codec that is never sent to a browser.
std::string codec_string_of(const Packet& keyframe) {
  const std::string_view media_type = media_type_of(keyframe.info().caps);
  if (media_type == "image/jpeg") return std::string(jpeg_codec);
  const std::optional<camera::Codec> codec = camera::codec_of(media_type);
  if (!codec) return "";
  for (const Bytes unit : camera::split_units(keyframe.data())) {
    if (camera::is_sps(*codec, unit)) return codec_string_in_sps(*codec, unit);
  }
  return "";
}

}  // namespace

CameraReader::CameraReader(const std::string& address, CodecTest browser_decodes)
    : address_(address), browser_decodes_(std::move(browser_decodes)) {
  join();
}

void CameraReader::join() {
  consumer_.emplace(PacketConsumerOptions{.address = address_,
                                          .name = viewer_name,
                                          .connection_timeout = forever,
                                          .reconnect = Reconnect::always});
  joined_ns_ = now_ns();
  is_continuous_ = false;
}

std::vector<Picture> CameraReader::read() {
  std::vector<Picture> pictures;
  Packet packet;
  for (size_t bytes = 0;
       bytes < most_bytes_at_once && consumer_->next(packet, Timeout(0)) == Status::ok;) {
    std::optional<Picture> picture = picture_of(packet);
    if (!picture) continue;
    const int64_t time_ns = picture->key.capture_time_ns;
    const bool is_reordered = std::exchange(last_time_ns_, time_ns) > time_ns && !picture->restarts;
    if (is_reordered && !std::exchange(has_b_frames_, true)) {
      join();  // The browser was told that there are none, so send this GOP again.
      return {};
    }
    bytes += picture->data.size();
    pictures.push_back(std::move(*picture));
  }
  return pictures;
}

std::optional<Picture> CameraReader::picture_of(const Packet& packet) {
  const FrameInfo& info = packet.info();
  const int64_t published_ns = packet.publish_time_ns();
  const bool is_stale = published_ns > joined_ns_ && Timeout(now_ns() - published_ns) > most_lag;
  if (is_stale || packet.dropped_before() > 0) is_continuous_ = false;
  if (is_stale || (!packet.keyframe() && !is_continuous_)) return std::nullopt;
  if (packet.keyframe()) start_gop(packet);
  if (needs_jpeg_) return std::nullopt;

  // The stream data has the tags as text, with the same syntax as caps.
  const std::string_view orientation = caps_field(as_text(info.stream_data), "image-orientation");
  Picture picture{.key = {info.capture_time_ns},
                  .publish_time_ns = published_ns,
                  .codec = codec_,
                  .keyframe = packet.keyframe(),
                  .restarts = !std::exchange(is_continuous_, true),
                  .pixel_aspect = pixel_aspect_of(info.caps).value(),
                  .orientation = std::string(orientation),
                  .data = packet.data(),
                  .owner = std::make_shared<Packet>(packet)};
  // Unless the SPS rules out B-frames, a hardware decoder holds up to 16 pictures back.
  if (const std::optional<camera::Codec> codec = camera::codec_of(media_type_of(caps_));
      codec == camera::Codec::h264 && picture.keyframe && !has_b_frames_) {
    const auto edited = std::make_shared<camera::ByteVector>(
        camera::with_edited_sps(*codec, picture.data, {.no_reordering = true}));
    picture.data = *edited;
    picture.owner = edited;
  }
  return picture;
}

void CameraReader::start_gop(const Packet& keyframe) {
  const FrameInfo& info = keyframe.info();
  const std::string codec = codec_string_of(keyframe);
  if (keyframe.stream_id() != stream_id_ || info.caps != caps_ || codec != codec_) {
    stream_id_ = keyframe.stream_id();
    caps_ = info.caps;
    codec_ = codec;
    needs_jpeg_ = codec.empty() || (codec != jpeg_codec && !browser_decodes_(codec));
    has_b_frames_ = is_continuous_ = false;
  }
  if ((info.flags & discont_flag) != 0) is_continuous_ = false;
}

}  // namespace cudaring::command
