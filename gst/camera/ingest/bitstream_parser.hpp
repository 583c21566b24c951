#pragma once

#include <map>

#include "gst/camera/ingest/sample.hpp"
#include "gst/camera/ingest/sps.hpp"
#include "gst/camera/orientation.hpp"

namespace cudaring::camera {

/// Reads the headers of an H.264 or H.265 stream, one access unit at a time: where a decoder can
/// start, and in which order the pictures are shown. It remembers the parameter sets.
///
/// GStreamer's parsers tell neither. They also call any I slice a keyframe.
class BitstreamParser {
 public:
  struct Headers {
    const Sps* sps = nullptr;  ///< Null if it has no slice. Valid until the next call.
    bool keyframe = false;
    /// With intra refresh, how many pictures from this keyframe on are only partly decoded.
    uint32_t recovery_pictures = 0;
    std::optional<PictureOrder> order;  ///< Nothing for POC type 1, which is hardly ever used.
    int64_t counts_per_picture = 1;
    bool is_field = false;
    bool has_sps = false;
  };

  explicit BitstreamParser(Codec codec) : codec_(codec) {}

  [[nodiscard]] Codec codec() const { return codec_; }

  /// The last that the stream has declared.
  [[nodiscard]] Orientation orientation() const { return orientation_; }

  /// Nothing if its first slice or its parameter sets are missing.
  std::optional<Headers> parse(Bytes access_unit);

  /// Pictures have been lost, so the next one's order has nothing to do with the last one's.
  void restart() { restarts_ = true; }

  /// The access unit with all the parameter sets so far in place of its own.
  [[nodiscard]] ByteVector with_parameter_sets(Bytes access_unit) const;

 private:
  struct Pps {
    uint32_t sps_id = 0;
    unsigned extra_header_bits = 0;  // Of H.265, as is the next.
    bool has_output_flag = false;
  };

  void remember(Bytes unit);
  [[nodiscard]] std::pair<const Pps*, const Sps*> sets_for(uint32_t pps_id) const;
  bool read_h264_slice(Bytes unit, Headers& headers);
  bool read_h265_slice(Bytes unit, Headers& headers);
  PictureOrder order_of(uint32_t low_bits, unsigned bits, bool is_anchor);

  Codec codec_;
  std::map<std::pair<unsigned, uint32_t>, ByteVector> units_;  // By type and id.
  std::map<uint32_t, Sps> sps_;
  std::map<uint32_t, Pps> pps_;

  Orientation orientation_;
  bool restarts_ = true;
  PictureOrder anchor_;  // The picture from which the next count's high bits follow.
  bool has_marked_keyframes_ = false;
  bool has_odd_counts_ = false;
};

}  // namespace cudaring::camera
