#pragma once

#include <map>

#include "gst/camera/ingest/sample.hpp"
#include "gst/camera/ingest/sps.hpp"
#include "gst/camera/orientation.hpp"

namespace cudaring::camera {

/// Parses H.264 or H.265 headers, one access unit at a time, to find the random access points and
/// the display order. It remembers the parameter sets.
///
/// GStreamer's parsers report neither, and flag any I slice as a keyframe.
class BitstreamParser {
 public:
  struct Headers {
    const Sps* sps = nullptr;  ///< Null if there is no slice. Valid until the next call.
    bool keyframe = false;
    bool resets_order = false;  ///< An IDR or BLA picture, and not an open GOP's keyframe.
    /// With intra refresh, how many pictures from this keyframe on are only partly decoded.
    uint32_t recovery_pictures = 0;
    /// An H.264 decoder that starts at a recovery point invents the missing references from the gap
    /// in frame_num. At frame_num 0 it sees no gap and loses the picture, which spoils that cycle.
    bool is_bad_start = false;
    std::optional<PictureOrder> order;  ///< Nothing for POC type 1, which is hardly ever used.
    int64_t counts_per_picture = 1;
    bool is_field = false;
    bool has_sps = false;
    bool has_late_sei = false;  ///< After its last slice, where parsers take it for a new picture.
  };

  explicit BitstreamParser(Codec codec) : codec_(codec) {}

  [[nodiscard]] Codec codec() const { return codec_; }

  /// From the latest display orientation SEI.
  [[nodiscard]] Orientation orientation() const { return orientation_; }

  /// Nothing if the access unit's first slice or its parameter sets are missing.
  std::optional<Headers> parse(Bytes access_unit);

  /// Starts a new order sequence, as after lost pictures: the next POC is unrelated to the last.
  void restart() { restarts_ = true; }

  /// The access unit, with its parameter sets replaced by all those seen so far.
  [[nodiscard]] ByteVector with_parameter_sets(Bytes access_unit) const;

  /// For an access unit with `has_late_sei`: the same, with those SEIs ahead of its slices.
  [[nodiscard]] ByteVector with_seis_first(Bytes access_unit) const;

 private:
  struct Pps {
    uint32_t sps_id = 0;
    unsigned extra_header_bits = 0;  // This and the next are for H.265 only.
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
  PictureOrder anchor_;  // The picture from which the next POC's high bits are derived.
  bool has_marked_keyframes_ = false;
  bool has_odd_counts_ = false;
};

}  // namespace cudaring::camera
