#include "packets/nal_units.hpp"

#include <algorithm>
#include <charconv>

#include "base/bit_reader.hpp"
#include "base/caps_text.hpp"
#include "base/records.hpp"
#include "packets/nal_types.hpp"

namespace cudaring::packets {
namespace {

using Type = NalUnit::Type;
using namespace std::string_view_literals;

constexpr std::string_view start_code = "\0\0\1"sv;

NalUnit parameter_set(uint32_t type, uint32_t id, bool is_sps = false) {
  if (id >= 256) return {};
  return {.type = Type::parameter_set, .key = (type << 8) | id, .is_sequence_set = is_sps};
}

/// In both codecs, the header of a picture's first slice starts with a 1 bit.
NalUnit slice(BitReader& unit, bool resets_order, bool is_cra = false) {
  return {.type = unit.bits(1) == 1 ? Type::first_slice : Type::later_slice,
          .resets_order = resets_order,
          .is_random_access = resets_order || is_cra};
}

NalUnit describe_h264(BitReader unit) {
  using namespace h264;
  const uint32_t type = unit.bits(8) & 0x1f;
  if (type >= non_idr && type <= idr) return slice(unit, type == idr);
  if (type == sps) unit.bits(24);  // The profile and the level.
  if (type == sps || type == pps) return parameter_set(type, unit.golomb(), type == sps);
  return {.type = type == delimiter ? Type::delimiter : Type::other,
          .is_suffix = type > delimiter && type <= filler};
}

/// Reads an H.265 SPS up to its id, past a profile and a level for each of its sub-layers.
uint32_t h265_sps_id(BitReader& unit) {
  constexpr unsigned profile_bits = 88;
  constexpr unsigned level_bits = 8;
  const uint32_t sub_layers = (unit.bits(8) >> 1) & 7;
  unit.bits(profile_bits + level_bits);
  unsigned more_bits = 0;
  for (uint32_t layer = 0; sub_layers > 0 && layer < 8; ++layer) {
    const uint32_t present = unit.bits(2);
    if (layer < sub_layers)
      more_bits += ((present >> 1) * profile_bits) + ((present & 1) * level_bits);
  }
  unit.bits(more_bits);
  return unit.golomb();
}

NalUnit describe_h265(BitReader unit) {
  using namespace h265;
  const uint32_t type = (unit.bits(16) >> 9) & 0x3f;
  switch (type) {
    case vps: return parameter_set(type, unit.bits(4));
    case sps: return parameter_set(type, h265_sps_id(unit), true);
    case pps: return parameter_set(type, unit.golomb());
    case delimiter: return {.type = Type::delimiter};
    case cra: return slice(unit, false, true);
    default:
      if (type < vps) return slice(unit, type >= first_irap && type <= idr_n_lp);
      return {.is_suffix = type <= filler || type == suffix_sei};
  }
}

/// Where the next start code begins, with the zero that may lead it, or else the end.
size_t next_start_code(std::string_view text, size_t from) {
  const size_t found = text.find(start_code, from);
  if (found == std::string_view::npos) return text.size();
  return found > from && text[found - 1] == '\0' ? found - 1 : found;
}

}  // namespace

std::optional<NalFormat> NalFormat::of(std::string_view caps) {
  const std::string_view media_type = media_type_of(caps);
  const bool is_h265 = media_type == "video/x-h265";
  if (!is_h265 && media_type != "video/x-h264") return std::nullopt;

  const std::string_view stream_format = caps_field(caps, "stream-format");
  const std::string_view configuration = caps_field(caps, "codec_data");  // In hexadecimal.
  if (stream_format == "byte-stream" || (stream_format.empty() && configuration.empty())) {
    return NalFormat{is_h265, 0};
  }
  // The low two bits of byte 4 (avcC) or byte 21 (hvcC) are lengthSizeMinusOne.
  const size_t digit = (2 * (is_h265 ? 21 : 4)) + 1;
  unsigned bits = 3;
  if (digit < configuration.size()) {
    std::from_chars(configuration.data() + digit, configuration.data() + digit + 1, bits, 16);
  }
  return NalFormat{is_h265, (bits & 3) + 1};
}

std::optional<NalUnit> take_nal_unit(Bytes& rest, const NalFormat& format) {
  size_t begin = 0;
  size_t body = format.length_bytes;
  if (format.length_bytes == 0) {
    begin = next_start_code(as_text(rest), 0);
    body = std::min(as_text(rest).find('\1', begin), rest.size()) + 1;
  }
  if (body >= rest.size()) return std::nullopt;

  const BitReader bits(rest.subspan(body));
  NalUnit unit = format.is_h265 ? describe_h265(bits) : describe_h264(bits);
  size_t end = rest.size();
  if (format.length_bytes > 0) {
    size_t length = 0;
    for (const std::byte byte : rest.first(body))
      length = (length << 8) | std::to_integer<size_t>(byte);
    if (length == 0 || length > rest.size() - body) return std::nullopt;
    if (!unit.is_slice()) end = body + length;
  } else if (!unit.is_slice()) {
    end = next_start_code(as_text(rest), body);
  }
  unit.framed = rest.subspan(begin, end - begin);
  rest = rest.subspan(end);
  return unit;
}

bool continues_order(Bytes keyframe, std::string_view caps) {
  const std::optional<NalFormat> format = NalFormat::of(caps);
  if (!format) return false;
  while (const std::optional<NalUnit> unit = take_nal_unit(keyframe, *format)) {
    if (unit->is_slice()) return !unit->resets_order;
  }
  return false;
}

}  // namespace cudaring::packets
