#pragma once

#include <functional>

#include "gst/camera/ingest/nal.hpp"

namespace cudaring::camera {

/// Assembles access units from the RTP payloads of H.264 (RFC 6184) and H.265 (RFC 7798).
///
/// The marker bit should end a picture, which can then be decoded at once. But cameras also set it
/// on parameter sets, on each slice, or never. So it is trusted only after it was right for a
/// keyframe and a few more pictures. Until then, and for good once it was wrong, a picture ends
/// where the next one starts.
class PictureAssembler {
 public:
  struct Payload {
    Bytes bytes;
    bool marker = false;
    int64_t timestamp_ns = 0;
    int64_t arrival_ns = 0;
  };
  struct Picture {
    ByteVector bytes;  ///< With start codes.
    int64_t timestamp_ns = 0;
    int64_t arrival_ns = 0;
    bool after_loss = false;
  };

  /// @param has_order_numbers Whether H.265's payloads have the DONL field.
  PictureAssembler(Codec codec, bool has_order_numbers, std::function<void(Picture)> output);

  /// Adds Annex B or bare NAL units, such as the SDP's parameter sets.
  void add_units(Bytes units, const Payload& payload);

  /// @throws Error If a picture is over the limit of a packet.
  void push(const Payload& payload);

  /// Payloads are missing before the next one.
  void note_loss();

  /// Whether a picture has gone on after a marker.
  [[nodiscard]] bool has_wrong_markers() const { return markers_are_wrong_; }

 private:
  void add_aggregate(Bytes units, const Payload& payload);
  void add_fragment(const Payload& payload);
  void finish_fragments();
  void add_unit(Bytes unit, const Payload& payload);
  void finish_picture();

  const Codec codec_;
  const size_t header_bytes_;
  const size_t order_number_bytes_;
  const std::function<void(Picture)> output_;

  ByteVector fragments_;  // The NAL unit being reassembled.
  Payload first_fragment_;
  ByteVector prefix_;  // Units that belong to the picture of the next slice.
  std::optional<Picture> picture_;
  bool has_loss_ = false;

  bool is_marked_ = false;  // The marker has come since the last picture's first slice.
  unsigned proofs_needed_;
  bool has_had_keyframe_ = false;
  bool markers_are_wrong_ = false;
};

}  // namespace cudaring::camera
