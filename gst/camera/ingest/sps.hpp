// Reading a sequence parameter set, and editing it on the way.
#pragma once

#include "gst/camera/ingest/nal.hpp"

namespace cudaring::camera {

/// Pixels to cut off a decoded picture.
struct Crop {
  uint32_t left = 0;
  uint32_t top = 0;

  bool operator==(const Crop&) const = default;
};

/// Neither edit changes a decoded pixel.
struct SpsEdits {
  /// Declares that display order is decoding order. A decoder then outputs each picture at once,
  /// and does not first fill its buffer of up to 16. Interlaced H.264 is left unchanged.
  bool no_reordering = false;
  /// Removes the left and the top crop, which decoders ignore or apply to the wrong side.
  bool no_crop_offset = false;
};

struct Sps {
  uint32_t id = 0;
  Crop crop;
  uint32_t max_reorder = 16;  ///< How many pictures may precede one in decoding but not display.
  uint32_t references = 0;
  bool full_range = false;

  // The fields needed to parse a slice header.
  bool separate_planes = false;
  bool interlaced = false;
  uint32_t frame_number_bits = 0;
  uint32_t poc_type = 0;
  uint32_t poc_bits = 0;

  /// The edited NAL unit. A truncated H.264 VUI, which some cameras send and only ffmpeg tolerates,
  /// is always removed.
  ByteVector unit;
};

/// Nothing if the SPS is invalid.
std::optional<Sps> read_sps(Codec codec, Bytes unit, SpsEdits edits = {});

/// A copy of a byte stream, with each valid SPS edited.
ByteVector with_edited_sps(Codec codec, Bytes stream, SpsEdits edits);

}  // namespace cudaring::camera
