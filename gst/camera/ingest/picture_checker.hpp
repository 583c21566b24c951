#pragma once

#include "gst/camera/ingest/bitstream_parser.hpp"
#include "gst/camera/ingest/sample.hpp"

namespace cudaring::camera {

/// Passes only complete, decodable pictures, and finds their order, keyframe flag and caps. For one
/// connection's video, on one thread.
class PictureChecker {
 public:
  /// Fills in the sample's video fields. False if the sample is not to be published.
  /// @throws Error If the picture is over a limit.
  [[nodiscard]] bool check(Sample& sample);

  /// Pictures discarded since the last call. Those before the first keyframe do not count.
  [[nodiscard]] uint64_t take_discarded() { return std::exchange(discarded_, 0); }

 private:
  enum class Verdict : uint8_t { picture, no_picture, undecodable };

  Verdict read_bitstream(Sample& sample, Codec codec);
  bool join_fields(Sample& sample, bool is_field);
  void describe(Sample& sample, const Sps& sps);
  void order_by_timestamp(Sample& sample);
  bool is_decodable(Sample& sample);

  std::optional<BitstreamParser> parser_;
  std::optional<Sample> first_field_;

  // The caps, and what they were made from.
  Ref<GstCaps> caps_;
  Ref<GstCaps> source_caps_;
  ByteVector sps_;

  PictureOrder last_by_timestamp_{.sequence = 1};
  bool needs_keyframe_ = true;
  std::optional<PictureOrder> restarted_at_;  // Nothing before the first keyframe.
  uint64_t discarded_ = 0;
};

}  // namespace cudaring::camera
