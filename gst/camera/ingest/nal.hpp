// The NAL units of H.264 and H.265. `cudaring view` uses this too, so it needs no GStreamer.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "cudaring/common.hpp"
#include "packets/nal_types.hpp"

namespace cudaring::camera {

using ByteVector = std::vector<std::byte>;

enum class Codec : uint8_t { h264, h265 };

/// Nothing for any other media type.
std::optional<Codec> codec_of(std::string_view media_type);

/// The name of GStreamer's parser for the codec.
const char* parser_for(Codec codec);

/// A NAL unit's role in its access unit.
enum class UnitRole : uint8_t {
  prefix,  ///< Precedes the slices, as a parameter set does.
  first_slice,
  later_slice,
  suffix,  ///< Follows the slices, as filler data does.
};

// A unit is never empty, and has no start code.

unsigned type_of(Codec codec, Bytes unit);
UnitRole role_of(Codec codec, Bytes unit);
bool is_parameter_set(Codec codec, Bytes unit);
bool is_sps(Codec codec, Bytes unit);
bool is_h264_intra_slice(Bytes slice);

/// The units between start codes. What comes before the first start code is a unit too.
std::vector<Bytes> split_units(Bytes stream);

/// Appends a start code and the unit.
void append_unit(ByteVector& stream, Bytes unit);

}  // namespace cudaring::camera
