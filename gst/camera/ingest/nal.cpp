#include "gst/camera/ingest/nal.hpp"

#include "base/bit_reader.hpp"
#include "base/records.hpp"

namespace cudaring::camera {

std::optional<Codec> codec_of(std::string_view media_type) {
  if (media_type == "video/x-h264") return Codec::h264;
  if (media_type == "video/x-h265") return Codec::h265;
  return std::nullopt;
}

const char* parser_for(Codec codec) {
  return codec == Codec::h264 ? "h264parse" : "h265parse";
}

unsigned type_of(Codec codec, Bytes unit) {
  const auto first = std::to_integer<unsigned>(unit[0]);
  return codec == Codec::h264 ? first & 0x1f : (first >> 1) & 0x3f;
}

UnitRole role_of(Codec codec, Bytes unit) {
  const unsigned type = type_of(codec, unit);
  BitReader bits(unit);
  // In both codecs, the header of a picture's first slice starts with a 1 bit.
  const auto slice = [&] {
    return bits.bits(1) == 1 ? UnitRole::first_slice : UnitRole::later_slice;
  };
  if (codec == Codec::h264) {
    bits.bits(8);
    if (type == h264::non_idr || type == h264::partition_a || type == h264::idr) return slice();
    const bool leads = (type >= h264::sei && type <= h264::delimiter) || (type >= 13 && type <= 18);
    return leads ? UnitRole::prefix : UnitRole::suffix;
  }
  const unsigned layer = (bits.bits(16) >> 3) & 0x3f;
  if (type < h265::vps) return layer == 0 && type <= h265::cra ? slice() : UnitRole::suffix;
  // End of sequence affects only the next picture, so treat it as that picture's prefix.
  return type <= h265::end_of_sequence || type == h265::prefix_sei ? UnitRole::prefix
                                                                   : UnitRole::suffix;
}

bool is_parameter_set(Codec codec, Bytes unit) {
  const unsigned type = type_of(codec, unit);
  return codec == Codec::h264 ? type == h264::sps || type == h264::pps
                              : type >= h265::vps && type <= h265::pps;
}

bool is_sps(Codec codec, Bytes unit) {
  return type_of(codec, unit) == (codec == Codec::h264 ? h264::sps : h265::sps);
}

namespace {

/// Where the first start code begins, or the stream's size. A search for its last byte, which is
/// rare in compressed data, is many times quicker than memmem().
size_t find_start_code(Bytes stream) {
  const std::string_view text(reinterpret_cast<const char*>(stream.data()), stream.size());
  for (size_t at = text.find('\1', 2); at != text.npos; at = text.find('\1', at + 1)) {
    if (text[at - 1] == 0 && text[at - 2] == 0) return at - 2;
  }
  return text.size();
}

}  // namespace

bool is_h264_intra_slice(Bytes slice) {
  BitReader bits(slice.subspan(1));
  bits.golomb();
  return bits.golomb() % 5 == 2;
}

std::vector<Bytes> split_units(Bytes stream) {
  std::vector<Bytes> units;
  while (!stream.empty()) {
    Bytes unit = stream.first(find_start_code(stream));
    stream = stream.subspan(std::min(unit.size() + 3, stream.size()));
    while (!unit.empty() && unit.back() == std::byte{0}) unit = unit.first(unit.size() - 1);
    if (!unit.empty()) units.push_back(unit);
  }
  return units;
}

void append_unit(ByteVector& stream, Bytes unit) {
  stream.insert(stream.end(), {std::byte{0}, std::byte{0}, std::byte{0}, std::byte{1}});
  append_bytes(stream, unit);
}

}  // namespace cudaring::camera
