#include "cat/adts.hpp"

#include <algorithm>
#include <array>

#include "base/fail.hpp"

namespace cudaring::command {
namespace {

constexpr size_t adts_header_bytes = 7;
constexpr uint32_t adts_syncword = 0xfff;

constexpr std::array sample_rates{96000, 88200, 64000, 48000, 44100, 32000, 24000,
                                  22050, 16000, 12000, 11025, 8000,  7350};

class BitWriter {
 public:
  void put(unsigned count, uint32_t value) {
    for (; count > 0; --count, ++bits_) {
      if (bits_ % 8 == 0) bytes_ += '\0';
      bytes_.back() |= static_cast<char>(((value >> (count - 1)) & 1) << (7 - (bits_ % 8)));
    }
  }

  void align() { bits_ = 8 * bytes_.size(); }
  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
  size_t bits_ = 0;
};

[[noreturn]] void refuse_aac(std::string_view what) {
  fail(ErrorCode::incompatible, "ADTS cannot hold AAC with {}. Use --format matroska", what);
}

bool starts_with_adts_header(std::string_view bytes) {
  return bytes.size() >= adts_header_bytes && bytes[0] == '\xff' && (bytes[1] & 0xf6) == 0xf0;
}

}  // namespace

class Adts::BitReader {
 public:
  explicit BitReader(std::string_view bytes) : bytes_(bytes) {}

  uint32_t take(unsigned count) {
    if (bits_ + count > 8 * bytes_.size()) violation("The stream's codec_data is cut short");
    uint32_t value = 0;
    for (; count > 0; --count, ++bits_)
      value = (value << 1) | ((bytes_[bits_ / 8] >> (7 - (bits_ % 8))) & 1);
    return value;
  }

  [[nodiscard]] bool has_a_byte() const { return bits_ + 8 <= 8 * bytes_.size(); }
  void align() { take((8 - (bits_ % 8)) % 8); }

 private:
  std::string_view bytes_;
  size_t bits_ = 0;
};

Adts Adts::from_codec_data(std::string_view codec_data) {
  BitReader config(codec_data);
  Adts adts;
  adts.object_type_ = config.take(5);
  adts.rate_index_ = config.take(4);
  adts.channel_configuration_ = config.take(4);
  // ADTS encodes only object types 1 to 4, so signal HE-AAC as its core. A decoder finds the rest.
  constexpr uint32_t he_aac = 5;
  constexpr uint32_t he_aac_v2 = 29;
  if (adts.object_type_ == he_aac || adts.object_type_ == he_aac_v2) {
    config.take(4);  // The output's sample rate.
    adts.object_type_ = config.take(5);
  }
  if (adts.object_type_ < 1 || adts.object_type_ > 4) refuse_aac("this profile");
  if (adts.rate_index_ >= sample_rates.size()) refuse_aac("a sample rate that is not standard");
  if (adts.channel_configuration_ > 7) refuse_aac("this channel layout");
  if (config.take(1) != 0) refuse_aac("frames of 960 samples");
  if (config.take(2) != 0) refuse_aac("a core coder or an extension");

  adts.list_standard_channels();
  // A parser that has stripped ADTS headers leaves the layout in the frames.
  if (adts.channel_configuration_ == 0 && config.has_a_byte()) adts.copy_program_config(config);
  return adts;
}

std::optional<Adts> Adts::from_frames(std::string_view packet) {
  if (!starts_with_adts_header(packet)) return std::nullopt;
  BitReader header(packet.substr(2));
  Adts adts;
  adts.object_type_ = header.take(2) + 1;
  adts.rate_index_ = header.take(4);
  header.take(1);  // The private bit.
  adts.channel_configuration_ = header.take(3);
  if (adts.rate_index_ >= sample_rates.size()) return std::nullopt;
  adts.list_standard_channels();
  return adts;
}

int64_t Adts::frames_in(std::string_view packet) {
  int64_t frames = 0;
  while (starts_with_adts_header(packet)) {
    BitReader header(packet);
    header.take(30);
    const size_t length = header.take(13);
    header.take(11);  // The buffer's fullness.
    frames += header.take(2) + 1;
    packet.remove_prefix(std::clamp(length, adts_header_bytes, packet.size()));
  }
  return frames;
}

void Adts::list_standard_channels() {
  // For each configuration: s is a single channel, p a pair, and l the low-frequency one.
  constexpr std::array<std::string_view, 8> layouts{"",    "s",   "p",    "sp",
                                                    "sps", "spp", "sppl", "spppl"};
  std::array<uint32_t, 4> next_tags{};
  for (const char letter : layouts.at(channel_configuration_)) {
    const Element element = letter == 's'   ? Element::single
                            : letter == 'p' ? Element::pair
                                            : Element::low_frequency;
    channels_.push_back({element, next_tags[static_cast<size_t>(element)]++});
  }
}

/// Copies the program_config_element field by field, since its alignment differs within a frame.
void Adts::copy_program_config(BitReader& config) {
  BitWriter element;
  const auto copy = [&](unsigned bits) {
    const uint32_t value = config.take(bits);
    element.put(bits, value);
    return value;
  };
  constexpr uint32_t program_config_id = 5;
  element.put(3, program_config_id);
  copy(10);  // Its tag, the profile and the sample rate.
  uint32_t full_range = 0;
  for (int front_side_and_back = 0; front_side_and_back < 3; ++front_side_and_back)
    full_range += copy(4);
  const uint32_t low_frequency = copy(2);
  const uint32_t data = copy(3);
  const uint32_t coupling = copy(4);
  for (const unsigned mixdown_bits : {4, 4, 3}) {
    if (copy(1) != 0) copy(mixdown_bits);
  }
  for (uint32_t i = 0; i < full_range; ++i)
    channels_.push_back({copy(1) != 0 ? Element::pair : Element::single, copy(4)});
  for (uint32_t i = 0; i < low_frequency; ++i)
    channels_.push_back({Element::low_frequency, copy(4)});
  for (uint32_t i = 0; i < data; ++i) copy(4);
  for (uint32_t i = 0; i < coupling; ++i) copy(5);
  config.align();
  element.align();
  for (uint32_t comment_bytes = copy(8); comment_bytes > 0; --comment_bytes) copy(8);
  program_config_ = element.bytes();
}

std::string Adts::framed(std::string_view raw) const {
  const size_t length = adts_header_bytes + program_config_.size() + raw.size();
  check_limit("the size of an ADTS frame", length, (1U << 13) - 1, "bytes");
  BitWriter header;
  header.put(12, adts_syncword);
  header.put(4, 1);  // MPEG-4, with no CRC.
  header.put(2, object_type_ - 1);
  header.put(4, rate_index_);
  header.put(1, 0);
  header.put(3, channel_configuration_);
  header.put(4, 0);
  header.put(13, length);
  header.put(11, 0x7ff);  // Buffer fullness: variable bit rate.
  header.put(2, 0);       // One raw data block.
  return (header.bytes() + program_config_).append(raw);
}

std::string Adts::silence() const {
  if (channels_.empty()) return {};
  // Zeros say: a gain of 0, a long window with no frequency bands, and none of the optional tools.
  constexpr unsigned silent_channel_bits = 22;
  BitWriter raw;
  for (const auto& [element, tag] : channels_) {
    raw.put(3, static_cast<uint32_t>(element));
    raw.put(4, tag);
    if (element == Element::pair) raw.put(1 + silent_channel_bits, 0);  // No common_window.
    raw.put(silent_channel_bits, 0);
  }
  constexpr uint32_t end_id = 7;
  raw.put(3, end_id);
  return framed(raw.bytes());
}

double Adts::frame_seconds() const {
  constexpr double frame_samples = 1024;
  return frame_samples / sample_rates.at(rate_index_);
}

}  // namespace cudaring::command
