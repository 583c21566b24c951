// The little that a ring has to know of H.264 and H.265: where a packet's NAL units lie, and which
// of them are parameter sets.
#pragma once

#include <optional>
#include <string_view>

#include "cudaring/common.hpp"

namespace cudaring::packets {

/// How the packets of a stream are made of NAL units.
struct NalFormat {
  /// Nothing unless the caps are those of H.264 or H.265.
  static std::optional<NalFormat> of(std::string_view caps);

  bool is_h265 = false;
  size_t length_bytes = 0;  ///< The size of each unit's length prefix, or 0 for start codes.

  bool operator==(const NalFormat&) const = default;
};

struct NalUnit {
  enum class Type : uint8_t { other, delimiter, first_slice, later_slice, parameter_set };

  Bytes framed;  ///< With its start code or its length.
  Type type = Type::other;
  /// Identifies a parameter set, which replaces one with the same key and needs only lower keys.
  uint32_t key = 0;
  bool is_sequence_set = false;  ///< An SPS, which has the pictures' size.
  /// For a slice of an IDR or BLA picture, from which decoders count the pictures' order anew.
  bool resets_order = false;
  /// For a slice of an IDR, BLA or CRA picture, at which decoding can start.
  bool is_random_access = false;
  bool is_suffix = false;  ///< It belongs to the slices before it, as filler data does.

  [[nodiscard]] bool is_slice() const {
    return type == Type::first_slice || type == Type::later_slice;
  }
};

/// Takes the first unit off `rest`, or gives nothing if that has none. A slice is taken to fill the
/// rest of the packet, so that the bulk of the stream is never searched.
std::optional<NalUnit> take_nal_unit(Bytes& rest, const NalFormat& format);

/// Whether a keyframe of H.264 or H.265 counts the pictures' order on from those before it.
bool continues_order(Bytes keyframe, std::string_view caps);

}  // namespace cudaring::packets
