#include "gst/camera/ingest/sei.hpp"

#include <algorithm>

#include "base/bit_reader.hpp"

namespace cudaring::camera {
namespace {

/// A reader at the payload of the SEI message of type `wanted`, if there is one.
std::optional<BitReader> find_message(Codec codec, Bytes sei, uint32_t wanted) {
  BitReader bits(sei);
  bits.bits(codec == Codec::h264 ? 8 : 16);
  const auto number = [&] {
    uint32_t sum = 0;
    for (uint32_t byte = 0xff; byte == 0xff; sum += byte) byte = bits.bits(8);
    return sum;
  };
  while (!bits.is_past_end()) {
    const uint32_t type = number();
    const uint32_t size = number();
    if (type == wanted) return bits;
    if (size > sei.size()) break;
    bits.bits(8 * size);
  }
  return std::nullopt;
}

}  // namespace

std::optional<uint32_t> recovery_point_in(Codec codec, Bytes sei) {
  std::optional<BitReader> bits = find_message(codec, sei, 6);
  if (!bits) return std::nullopt;
  const uint32_t code = std::min(bits->golomb(), 1U << 16);
  if (codec == Codec::h264) return code;
  return (code & 1) == 1 ? (code + 1) / 2 : 0;  // recovery_poc_cnt is signed.
}

/// The message flips first, and then turns anticlockwise.
std::optional<Orientation> orientation_in(Codec codec, Bytes sei) {
  std::optional<BitReader> bits = find_message(codec, sei, 47);
  if (!bits) return std::nullopt;
  if (const bool cancels = bits->bits(1) == 1; cancels) return Orientation();
  const uint32_t horizontal = bits->bits(1);
  const uint32_t vertical = bits->bits(1);
  const uint32_t quarters = (bits->bits(16) + 0x2000) >> 14;
  return Orientation{horizontal != vertical, (4 + (2 * vertical) - quarters) % 4};
}

bool is_prefix_sei(Codec codec, Bytes unit) {
  return type_of(codec, unit) == (codec == Codec::h264 ? h264::sei : h265::prefix_sei);
}

}  // namespace cudaring::camera
