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

/// Neither changes a decoded pixel.
struct SpsEdits {
  /// Declares that pictures are shown in the order of decoding. A decoder then gives each at once,
  /// where it would wait until its buffer of up to 16 is full. Interlaced H.264 is left as it is.
  bool no_reordering = false;
  /// Removes the left and the top crop, which decoders ignore or apply to the wrong side.
  bool no_crop_offset = false;
};

struct Sps {
  uint32_t id = 0;
  Crop crop;
  uint32_t max_reorder = 16;  ///< How many pictures may be decoded before one, and shown after it.
  uint32_t references = 0;
  bool full_range = false;

  // What it takes to read a slice's header.
  bool separate_planes = false;
  bool interlaced = false;
  uint32_t frame_number_bits = 0;
  uint32_t poc_type = 0;
  uint32_t poc_bits = 0;

  /// The unit with its edits. An H.264 VUI that is cut short, as some cameras send it and as only
  /// ffmpeg tolerates, is removed in any case.
  ByteVector unit;
};

/// Nothing if it is not valid.
std::optional<Sps> read_sps(Codec codec, Bytes unit, SpsEdits edits = {});

}  // namespace cudaring::camera
