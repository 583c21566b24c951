#include "cat/packet_format.hpp"

#include <charconv>
#include <map>

#include "base/caps_text.hpp"
#include "base/records.hpp"

namespace cudaring::command {
namespace {

using namespace std::string_view_literals;

uint32_t number_in(std::string_view text, int base = 10) {
  uint32_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, base);
  return number;
}

/// Caps have buffers in hexadecimal. Other characters are passed over.
std::string from_hex(std::string_view text) {
  std::string digits(text);
  std::erase_if(digits, [](unsigned char sign) { return std::isxdigit(sign) == 0; });
  std::string bytes;
  for (size_t i = 0; i + 1 < digits.size(); i += 2) bytes += char(number_in({&digits[i], 2}, 16));
  return bytes;
}

Cursor codec_data_in(const std::string& bytes) {
  return {bytes_of(bytes), "The stream's codec_data is cut short"};
}

uint32_t take_big_endian(Cursor& cursor, size_t bytes) {
  uint32_t number = 0;
  for (const std::byte byte : cursor.take(bytes))
    number = (number << 8) | std::to_integer<uint32_t>(byte);
  return number;
}

/// Each in the bytes of its type.
std::string little_endian(auto... numbers) {
  return (std::string(as_text(bytes_of(numbers))) + ...);
}

// H.264 and H.265, from ISO/IEC 14496-15 to Annex B.

void move_nal_unit(Cursor& from, size_t length_bytes, std::string& to) {
  to.append("\0\0\0\1"sv).append(as_text(from.take(take_big_endian(from, length_bytes))));
}

std::string with_start_codes(const Packet& packet, bool is_h265) {
  const std::string configuration = from_hex(caps_field(packet.info().caps, "codec_data"));
  Cursor record = codec_data_in(configuration);
  record.take(is_h265 ? 21 : 4);
  const size_t length_bytes = (take_big_endian(record, 1) & 3) + 1;

  std::string out;
  if (packet.keyframe()) {
    // H.264 has a list of SPS and one of PPS. H.265 has any number of lists, each with its type.
    const uint32_t lists = is_h265 ? take_big_endian(record, 1) : 2;
    for (uint32_t list = 0; list < lists; ++list) {
      uint32_t count = is_h265 ? take_big_endian(record, 3) & 0xffff
                               : take_big_endian(record, 1) & (list == 0 ? 0x1f : 0xff);
      for (; count > 0; --count) move_nal_unit(record, 2, out);
    }
  }
  for (Cursor units(packet.data(), "A packet ends within a NAL unit"); !units.empty();)
    move_nal_unit(units, length_bytes, out);
  return out;
}

// Sound.

std::string adts_header(const Packet& packet) {
  const std::string configuration = from_hex(caps_field(packet.info().caps, "codec_data"));
  Cursor record = codec_data_in(configuration);
  const uint64_t bits = take_big_endian(record, 2);
  // ADTS names only the first four object types. HE-AAC is told from its core, which is the second.
  const uint64_t profile = bits >> 11 <= 4 ? ((bits >> 11) - 1) & 3 : 1;
  const uint64_t rate_index = (bits >> 7) & 15;
  const uint64_t channels = (bits >> 3) & 7;
  const uint64_t length = (packet.data().size() + 7) & 0x1fff;
  const uint64_t header = (0xfff1ULL << 40) | (profile << 38) | (rate_index << 34) |
                          (channels << 30) | (length << 13) | 0x1ffc;
  return little_endian(__builtin_bswap64(header)).substr(1);
}

std::string wav_header(std::string_view caps) {
  struct Coding {
    uint16_t tag, bits;
  };
  static const std::map<std::string_view, Coding> codings = {
      {"U8", {1, 8}},     {"S16LE", {1, 16}}, {"S24LE", {1, 24}},       {"S32LE", {1, 32}},
      {"F32LE", {3, 32}}, {"F64LE", {3, 64}}, {"audio/x-alaw", {6, 8}}, {"audio/x-mulaw", {7, 8}}};
  const std::string_view name =
      media_type_of(caps) == "audio/x-raw" ? caps_field(caps, "format") : media_type_of(caps);
  if (!codings.contains(name) || caps_field(caps, "layout") == "non-interleaved") {
    fail(ErrorCode::incompatible,
         "WAV cannot hold this {} sound. Use cudaring record, or cudaringpacketsrc", name);
  }
  const auto [tag, bits] = codings.at(name);
  const uint32_t rate = number_in(caps_field(caps, "rate"));
  const auto channels = uint16_t(number_in(caps_field(caps, "channels")));
  const auto frame_bytes = uint16_t(channels * bits / 8);
  const std::string endless = little_endian(UINT32_MAX);
  return "RIFF" + endless + "WAVEfmt " +
         little_endian(uint32_t{16}, tag, channels, rate, rate * frame_bytes, frame_bytes, bits) +
         "data" + endless;
}

// The rest.

/// Its times are in milliseconds.
std::string ivf_header(std::string_view caps, std::string_view codec) {
  const auto side = [&](const char* name) { return uint16_t(number_in(caps_field(caps, name))); };
  return "DKIF" + little_endian(uint16_t{0}, uint16_t{32}).append(codec) +
         little_endian(side("width"), side("height"), uint32_t{1000}, uint32_t{1}, uint64_t{0});
}

std::string stream_header(std::string_view caps) {
  const size_t start = caps.find('<', caps.find("streamheader="));
  return start == std::string_view::npos
             ? ""
             : from_hex(caps.substr(start, caps.find('>', start) - start));
}

}  // namespace

std::string PacketFormat::operator()(const Packet& packet) {
  static const std::map<std::string_view, std::string_view> ivf_codecs = {
      {"video/x-vp8", "VP80"}, {"video/x-vp9", "VP90"}, {"video/x-av1", "AV01"}};
  const FrameInfo& info = packet.info();
  const std::string_view type = media_type_of(info.caps);
  const bool is_wav = type == "audio/x-raw" || type == "audio/x-alaw" || type == "audio/x-mulaw";
  const std::string kind = is_wav ? wav_header(info.caps) : std::string(type);
  const bool is_first = std::exchange(is_first_, false);
  if (is_first) {
    kind_ = kind;
    start_ns_ = info.present_time_ns;
  } else if (kind != kind_) {
    fail(ErrorCode::incompatible,
         "The packets have changed to {:.100}, which this stream cannot. Start another", info.caps);
  }

  const bool has_codec_data = !caps_field(info.caps, "codec_data").empty();
  if (has_codec_data && (type == "video/x-h264" || type == "video/x-h265") &&
      caps_field(info.caps, "stream-format") != "byte-stream") {
    return with_start_codes(packet, type == "video/x-h265");
  }
  std::string head;
  if (type == "audio/mpeg" && has_codec_data && caps_field(info.caps, "stream-format") == "raw") {
    head = adts_header(packet);
  } else if (is_wav) {
    if (is_first) head = kind;
  } else if (ivf_codecs.contains(type)) {
    if (is_first) head = ivf_header(info.caps, ivf_codecs.at(type));
    head += little_endian(uint32_t(packet.data().size()),
                          (info.present_time_ns - start_ns_) / 1'000'000);
  } else if (type == "audio/x-opus" || type == "audio/x-vorbis") {
    fail(ErrorCode::incompatible, "{} needs a container. Use cudaring record, or cudaringpacketsrc",
         type);
  } else if (is_first && packet.sequence() > 1) {
    head = stream_header(info.caps);
  }
  return head.append(as_text(packet.data()));
}

}  // namespace cudaring::command
