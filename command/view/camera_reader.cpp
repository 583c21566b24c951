#include "view/camera_reader.hpp"

#include "base/bit_reader.hpp"
#include "base/records.hpp"
#include "gst/camera/ingest/sps.hpp"

namespace cudaring::command {
namespace {

/// A viewer that is further behind a camera skips to a later keyframe.
constexpr Timeout most_lag = std::chrono::seconds(1);
/// A browser is not made to start at a keyframe that is older. Some streams have only one.
constexpr Timeout most_catching_up = std::chrono::seconds(15);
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
    if (!admits(packet)) continue;
    const int64_t time_ns = packet.info().capture_time_ns;
    const bool is_reordered = std::exchange(last_time_ns_, time_ns) > time_ns && is_continuous_;
    if (is_reordered && !std::exchange(has_b_frames_, true)) {
      join();  // The browser was told that there are none, so send this GOP again.
      return {};
    }
    bytes += packet.data().size();
    pictures.push_back(picture_of(packet));
    is_continuous_ = true;
  }
  return pictures;
}

/// Whether the browser can decode the packet, and it is still worth sending.
bool CameraReader::admits(const Packet& packet) {
  if (packet.keyframe()) start_gop(packet);
  const int64_t time_ns = packet.info().capture_time_ns;
  const Timeout age(now_ns() - packet.publish_time_ns());
  const bool is_stale = packet.publish_time_ns() > joined_ns_
                            ? age > most_lag
                            : Timeout(joined_ns_ - time_ns) > most_catching_up;
  if (is_stale || packet.dropped_before() > 0) is_continuous_ = false;
  lacks_keyframe_ = !is_continuous_ && Timeout(time_ns - keyframe_time_ns_) > most_catching_up;
  return !is_stale && !lacks_codec_ && (is_continuous_ || packet.keyframe());
}

Picture CameraReader::picture_of(const Packet& packet) const {
  const FrameInfo& info = packet.info();
  // The stream data has the tags as text, with the same syntax as caps.
  const std::string_view orientation = caps_field(as_text(info.stream_data), "image-orientation");
  Picture picture{.key = {info.capture_time_ns},
                  .publish_time_ns = packet.publish_time_ns(),
                  .codec = codec_,
                  .keyframe = packet.keyframe(),
                  .restarts = !is_continuous_,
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
    lacks_codec_ = codec.empty() || (codec != jpeg_codec && !browser_decodes_(codec));
    has_b_frames_ = is_continuous_ = false;
  }
  keyframe_time_ns_ = info.capture_time_ns;
  if ((info.flags & discont_flag) != 0) is_continuous_ = false;
}

}  // namespace cudaring::command
