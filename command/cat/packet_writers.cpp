// The output formats for packets that need no GStreamer.
#include <charconv>
#include <cmath>
#include <map>
#include <set>

#include "base/caps_text.hpp"
#include "base/records.hpp"
#include "cat/adts.hpp"
#include "cat/nut.hpp"
#include "cat/timing.hpp"
#include "cat/writer.hpp"
#include "packets/nal_units.hpp"
#include "packets/packet_times.hpp"

namespace cudaring::command {
namespace {

using namespace std::string_view_literals;
using packets::NalFormat;
using packets::NalUnit;

uint32_t number_in(std::string_view text, int base = 10) {
  uint32_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, base);
  return number;
}

/// Decodes a buffer field of the caps, which is hexadecimal. Other characters are ignored.
std::string from_hex(std::string_view text) {
  std::string digits(text);
  std::erase_if(digits, [](unsigned char sign) { return std::isxdigit(sign) == 0; });
  std::string bytes;
  for (size_t i = 0; i + 1 < digits.size(); i += 2) bytes += char(number_in({&digits[i], 2}, 16));
  return bytes;
}

uint32_t take_big_endian(Cursor& cursor, size_t bytes) {
  uint32_t number = 0;
  for (const std::byte byte : cursor.take(bytes))
    number = (number << 8) | std::to_integer<uint32_t>(byte);
  return number;
}

/// Concatenates the numbers, each as wide as its type.
std::string little_endian(auto... numbers) {
  return (std::string(as_text(bytes_of(numbers))) + ...);
}

[[noreturn]] void refuse_change(const Packet& packet) {
  fail(ErrorCode::incompatible,
       "The packets have changed to {:.100}, which this stream cannot. Start another",
       packet.info().caps);
}

/// The base of the packet writers: it enforces one media type, and times from the first packet.
class PacketWriter : public Writer<Packet> {
 public:
  explicit PacketWriter(const Packet& first)
      : type_(media_type_of(first.info().caps)), start_ns_(first.info().present_time_ns) {}

  void write(Packet& packet) final {
    if (media_type_of(packet.info().caps) != type_) refuse_change(packet);
    time_ = to_seconds(clock_.time_of(packet) - start_ns_);
    write_packet(packet);
  }

 protected:
  virtual void write_packet(const Packet& packet) = 0;

  /// The time of the current packet, in seconds.
  [[nodiscard]] double time() const { return time_; }

 private:
  const std::string type_;
  const int64_t start_ns_;
  PacketClock clock_;
  double time_ = 0;
};

// Pictures in NUT.

void move_nal_unit(Cursor& from, size_t length_bytes, std::string& to) {
  to.append("\0\0\0\1"sv).append(as_text(from.take(take_big_endian(from, length_bytes))));
}

/// Converts length-prefixed NAL units (ISO/IEC 14496-15) to Annex B. Other packets are unchanged.
std::string with_start_codes(const Packet& packet) {
  const std::optional<NalFormat> format = NalFormat::of(packet.info().caps);
  if (!format || format->length_bytes == 0) return std::string(as_text(packet.data()));
  const std::string configuration = from_hex(caps_field(packet.info().caps, "codec_data"));
  Cursor record(bytes_of(configuration), "The stream's codec_data is cut short");
  const bool is_h265 = format->is_h265;

  std::string out;
  if (packet.keyframe() && !record.empty()) {
    record.take(is_h265 ? 22 : 5);
    // H.264 has a list of SPS and one of PPS. H.265 has any number of lists, each with its type.
    const uint32_t lists = is_h265 ? take_big_endian(record, 1) : 2;
    for (uint32_t list = 0; list < lists; ++list) {
      uint32_t count = is_h265 ? take_big_endian(record, 3) & 0xffff
                               : take_big_endian(record, 1) & (list == 0 ? 0x1f : 0xff);
      for (; count > 0; --count) move_nal_unit(record, 2, out);
    }
  }
  for (Cursor units(packet.data(), "A packet ends within a NAL unit"); !units.empty();)
    move_nal_unit(units, format->length_bytes, out);
  return out;
}

/// What a packet holds of a picture.
struct Contents {
  bool has_pixels = false;
  /// Whether it has a NAL unit that can only come at the start of a picture.
  bool starts_picture = false;
};

Contents contents_of(const Packet& packet) {
  const std::optional<NalFormat> format = NalFormat::of(packet.info().caps);
  if (!format) return {.has_pixels = true, .starts_picture = true};
  Contents contents;
  for (Bytes rest = packet.data(); const auto unit = take_nal_unit(rest, *format);) {
    contents.has_pixels |= unit->is_slice();
    contents.starts_picture |=
        unit->type != NalUnit::Type::later_slice && unit->type != NalUnit::Type::other;
  }
  return contents;
}

/// A container needs each picture whole, but a packet may hold only headers, or one NAL unit.
class PictureWriter final : public PacketWriter {
 public:
  PictureWriter(const Packet& first, std::string_view fourcc, WriterOptions options)
      : PacketWriter(first), fourcc_(fourcc), is_bare_(options.raw) {}

  [[nodiscard]] Timeout patience() const override {
    return stream_ ? stream_->patience() : forever;
  }

  void flush() override {
    if (stream_) stream_->flush();
  }

  void finish() override {
    end_picture();
    flush();
  }

 private:
  void end_picture() {
    if (!std::exchange(has_pixels_, false)) return;
    const Packet packet = std::exchange(timed_, {});
    const FrameInfo& info = packet.info();
    const double decode_lead = to_seconds(packets::decode_lead_of(info));
    if (!stream_) {
      stream_.emplace(
          NutStream::Video{std::string(fourcc_), number_in(caps_field(info.caps, "width")),
                           number_in(caps_field(info.caps, "height")),
                           caps_fraction(info.caps, "pixel-aspect-ratio").value_or(Fraction{0, 0}),
                           decode_lead > 0});
      offset_ = decode_lead - picture_time_;  // The first DTS is 0, and no PTS is before that.
    }
    const double pts = picture_time_ + offset_;
    stream_->write({std::exchange(picture_, {}), pts, pts - decode_lead, is_keyframe_}, info.caps);
  }

  void write_packet(const Packet& packet) override {
    const FrameInfo& info = packet.info();
    const Contents contents = contents_of(packet);
    if (has_pixels_ && (contents.starts_picture ||
                        (info.pts_ns != no_time && info.pts_ns != timed_.info().pts_ns))) {
      end_picture();
    }
    picture_ += with_start_codes(packet);

    // A parser may give the PTS to a picture's first unit alone, which need not be a slice.
    if (!has_pixels_ && (!timed_ || info.pts_ns != no_time)) timed_ = packet;
    if (contents.has_pixels && !has_pixels_ && !is_bare_) {
      // With no PTS, as when a parser reads an elementary stream, write no container. The stream's
      // headers give the rate and the picture order better than arrival times do.
      is_bare_ = !stream_ && timed_.info().pts_ns == no_time && !has_to_be_timed(packet);
      has_pixels_ = !is_bare_;
      is_keyframe_ = packet.keyframe();
      picture_time_ = time();
    }
    if (is_bare_) {
      write_out(std::exchange(picture_, {}));
    } else if (caps_field(info.caps, "alignment") != "nal") {
      end_picture();
    }
    check_limit("the size of a picture", picture_.size(), 4 * limits::packet_bytes, "bytes");
  }

  /// Whether packets with no PTS still need a container. Only H.264 and H.265 have a frame rate in
  /// their headers. But JPEG that is split across packets has to stay without one.
  static bool has_to_be_timed(const Packet& packet) {
    const std::string_view caps = packet.info().caps;
    if (media_type_of(caps) != "image/jpeg") return !NalFormat::of(caps);
    const std::string_view bytes = as_text(packet.data());
    return bytes.starts_with("\xff\xd8") && bytes.ends_with("\xff\xd9");
  }

  const std::string_view fourcc_;
  bool is_bare_;
  std::optional<NutStream> stream_;
  double offset_ = 0;

  // The picture that is being assembled.
  std::string picture_;
  Packet timed_;  // The packet that has its timestamps.
  double picture_time_ = 0;
  bool has_pixels_ = false;
  bool is_keyframe_ = false;
};

// Audio.

/// WAV and ADTS have no timestamps, so a gap in the audio is written as silence.
class AudioWriter : public PacketWriter {
 public:
  AudioWriter(const Packet& first, WriterOptions options)
      : PacketWriter(first), fills_gaps_(!options.raw) {}

 protected:
  /// Call before each packet. `silence` lasts `unit` seconds, and the packet `units` times that.
  void fill_gap_before(const Packet& packet, int64_t units, std::string_view silence, double unit) {
    if (fills_gaps_ && packet.info().pts_ns != no_time) {
      // A shorter gap may be timestamp jitter. It is filled once such gaps add up to this.
      constexpr double shortest_gap = 0.05;
      const double gap = gaps_.gap_before({packet, time()});
      const int64_t count = gap >= shortest_gap && !silence.empty() ? std::llround(gap / unit) : 0;
      write_repeated(silence, count);
      gaps_.add(unit, count);
    }
    gaps_.add(unit, units);
  }

 private:
  static void write_repeated(std::string_view bytes, int64_t count) {
    constexpr size_t chunk_bytes = 1 << 16;
    for (std::string chunk; count > 0; --count) {
      chunk += bytes;
      if (count == 1 || chunk.size() >= chunk_bytes) write_out(std::exchange(chunk, {}));
    }
  }

  const bool fills_gaps_;
  GapMeter gaps_;
};

bool is_raw_aac(std::string_view caps) {
  return caps_field(caps, "stream-format") == "raw" && !caps_field(caps, "codec_data").empty();
}

class AdtsWriter final : public AudioWriter {
 public:
  using AudioWriter::AudioWriter;

 private:
  void write_packet(const Packet& packet) override {
    const std::string_view caps = packet.info().caps;
    std::string frames(as_text(packet.data()));
    const std::optional<Adts> adts =
        is_raw_aac(caps) ? Adts::from_codec_data(from_hex(caps_field(caps, "codec_data")))
                         : Adts::from_frames(frames);
    if (is_raw_aac(caps)) frames = adts->framed(frames);
    if (adts)
      fill_gap_before(packet, Adts::frames_in(frames), adts->silence(), adts->frame_seconds());
    write_out(frames);
  }
};

struct Wav {
  std::string header;
  std::string silence;  ///< One sample for each channel.
  uint32_t rate;
};

Wav wav_for(std::string_view caps) {
  struct Coding {
    uint16_t tag, bits;
    char silence = 0;
  };
  static const std::map<std::string_view, Coding> codings = {{"U8", {1, 8, '\x80'}},
                                                             {"S16LE", {1, 16}},
                                                             {"S24LE", {1, 24}},
                                                             {"S32LE", {1, 32}},
                                                             {"F32LE", {3, 32}},
                                                             {"F64LE", {3, 64}},
                                                             {"audio/x-alaw", {6, 8, '\xd5'}},
                                                             {"audio/x-mulaw", {7, 8, '\xff'}}};
  const std::string_view name =
      media_type_of(caps) == "audio/x-raw" ? caps_field(caps, "format") : media_type_of(caps);
  if (!codings.contains(name) || caps_field(caps, "layout") == "non-interleaved") {
    fail(ErrorCode::incompatible,
         "WAV cannot hold this {} audio. Use cudaring record, or cudaringpacketsrc", name);
  }
  const auto [tag, bits, silence] = codings.at(name);
  const uint32_t rate = number_in(caps_field(caps, "rate"));
  const auto channels = uint16_t(number_in(caps_field(caps, "channels")));
  const auto frame_bytes = uint16_t(channels * bits / 8);
  if (rate == 0 || frame_bytes == 0)
    fail(ErrorCode::incompatible, "WAV needs a rate and channels, which {:.100} lacks", caps);
  const std::string endless = little_endian(UINT32_MAX);
  return {
      "RIFF" + endless + "WAVEfmt " +
          little_endian(uint32_t{16}, tag, channels, rate, rate * frame_bytes, frame_bytes, bits) +
          "data" + endless,
      std::string(frame_bytes, silence), rate};
}

class WavWriter final : public AudioWriter {
 public:
  WavWriter(const Packet& first, WriterOptions options)
      : AudioWriter(first, options), wav_(wav_for(first.info().caps)) {
    write_out(wav_.header);
  }

 private:
  void write_packet(const Packet& packet) override {
    if (wav_for(packet.info().caps).header != wav_.header) refuse_change(packet);
    fill_gap_before(packet, std::ssize(packet.data()) / std::ssize(wav_.silence), wav_.silence,
                    1.0 / wav_.rate);
    write_out(as_text(packet.data()));
  }

  const Wav wav_;
};

// Other formats.

/// Writes IVF, with timestamps in milliseconds. IVF has no frame rate or pixel aspect ratio.
class IvfWriter final : public PacketWriter {
 public:
  IvfWriter(const Packet& first, std::string_view fourcc) : PacketWriter(first) {
    const std::string_view caps = first.info().caps;
    const auto side = [&](const char* name) { return uint16_t(number_in(caps_field(caps, name))); };
    write_out(
        "DKIF" + little_endian(uint16_t{0}, uint16_t{32}).append(fourcc) +
        little_endian(side("width"), side("height"), uint32_t{1000}, uint32_t{1}, uint64_t{0}));
  }

 private:
  void write_packet(const Packet& packet) override {
    const int64_t time_ms = std::llround(1000 * time());
    write_out(
        little_endian(uint32_t(packet.data().size()), time_ms).append(as_text(packet.data())));
    if (first_times_.size() == measured_frames) return;
    if (first_times_.empty() || time() > first_times_.back()) first_times_.push_back(time());
    if (first_times_.size() == measured_frames && !even_period_of(first_times_)) {
      say("cudaring: the timestamps are uneven and IVF has no frame rate, so ffmpeg may take it "
          "for "
          "1000 a second. --format matroska states the rate");
    }
  }

  std::vector<double> first_times_;
};

/// MPEG-1, MPEG-2, or MPEG-4 part 2. Their `codec_data` is the headers that a bare stream starts
/// with.
bool is_mpeg_video(std::string_view caps) {
  const std::string_view type = media_type_of(caps);
  return type == "video/mpeg" || type == "video/x-divx" || type == "video/x-xvid";
}

class PlainWriter final : public PacketWriter {
 public:
  explicit PlainWriter(const Packet& first) : PacketWriter(first) {
    const std::string_view caps = first.info().caps;
    const size_t start = caps.find('<', caps.find("streamheader="));
    if (first.sequence() > 1 && start != std::string_view::npos)
      write_out(from_hex(caps.substr(start, caps.find('>', start) - start)));
  }

 private:
  void write_packet(const Packet& packet) override {
    const std::string_view caps = packet.info().caps;
    const std::string_view bytes = as_text(packet.data());
    if (is_mpeg_video(caps) && caps_field(caps, "codec_data") != codec_data_) {
      codec_data_ = caps_field(caps, "codec_data");
      if (const std::string headers = from_hex(codec_data_); !bytes.starts_with(headers))
        write_out(headers);
    }
    write_out(bytes);
  }

  std::string codec_data_;
};

/// Whether the bare stream would lose its packet boundaries, or data that only the caps have.
bool needs_container(std::string_view caps, WriterOptions options) {
  static const std::set<std::string_view> unframed = {"audio/x-speex", "video/x-ffv",
                                                      "video/x-prores", "video/x-theora"};
  const std::string_view type = media_type_of(caps);
  if (type == "audio/x-opus" || type == "audio/x-vorbis") return true;
  const bool has_codec_data = !caps_field(caps, "codec_data").empty() && !is_mpeg_video(caps);
  return !options.raw && (unframed.contains(type) || has_codec_data);
}

}  // namespace

std::unique_ptr<Writer<Packet>> make_packet_writer(const Packet& first, WriterOptions options) {
  using Fourccs = std::map<std::string_view, std::string_view>;
  static const Fourccs nut_codecs = {
      {"video/x-h264", "H264"}, {"video/x-h265", "hev1"}, {"image/jpeg", "MJPG"}};
  static const Fourccs ivf_codecs = {
      {"video/x-vp8", "VP80"}, {"video/x-vp9", "VP90"}, {"video/x-av1", "AV01"}};
  const std::string_view caps = first.info().caps;
  const std::string_view type = media_type_of(caps);
  if (nut_codecs.contains(type))
    return std::make_unique<PictureWriter>(first, nut_codecs.at(type), options);
  if (ivf_codecs.contains(type)) {
    const Fraction aspect = pixel_aspect_of(caps);
    if (options.raw || aspect.numerator == aspect.denominator)
      return std::make_unique<IvfWriter>(first, ivf_codecs.at(type));
    return std::make_unique<PictureWriter>(first, ivf_codecs.at(type), options);
  }
  if (type == "audio/x-raw" || type == "audio/x-alaw" || type == "audio/x-mulaw")
    return std::make_unique<WavWriter>(first, options);
  if (type == "audio/mpeg" && (is_raw_aac(caps) || caps_field(caps, "stream-format") == "adts"))
    return std::make_unique<AdtsWriter>(first, options);
  if (needs_container(caps, options))
    fail(ErrorCode::incompatible, "{} needs a container. Use --format matroska", type);
  return std::make_unique<PlainWriter>(first);
}

}  // namespace cudaring::command
