#pragma once

#include "gst/camera/ingest/sps.hpp"
#include "gst/camera/orientation.hpp"
#include "gst/camera/settings.hpp"
#include "gst/gobject/buffers.hpp"

namespace cudaring::camera {

enum class Track : uint8_t { video, audio };

/// A time for each Track.
using TrackTimes = std::array<int64_t, 2>;

/// The caps of a byte stream with one access unit in each buffer.
inline Ref<GstCaps> access_unit_caps(Codec codec) {
  return Ref(gst_caps_new_simple(codec == Codec::h264 ? "video/x-h264" : "video/x-h265",
                                 "stream-format", G_TYPE_STRING, "byte-stream", "alignment",
                                 G_TYPE_STRING, "au", nullptr));
}

/// What a decoder is set up for.
struct PictureFormat {
  Ref<GstCaps> caps;
  Orientation orientation;
  Crop crop;

  bool operator==(const PictureFormat& other) const {
    return caps && other.caps && orientation == other.orientation && crop == other.crop &&
           gst_caps_is_equal(caps.get(), other.caps.get());
  }
};

/// One complete picture, or some audio, which Ingest has checked and timestamped. H.264 and H.265
/// are in byte-stream format, and each keyframe has its parameter sets.
struct MediaPacket {
  /// Its PTS is the capture time, on CLOCK_MONOTONIC. DISCONT says that pictures before it were
  /// lost, as are those before an open GOP that starts a connection.
  Ref<GstBuffer> buffer;
  Ref<GstCaps> caps;

  // Video only.
  Orientation orientation;
  Crop crop;  ///< Applied after the decoder. See SpsEdits::no_crop_offset.
  bool has_sps = false;
  bool restarts = false;     ///< A keyframe after a discontinuity.
  bool is_too_late = false;  ///< Decode it but do not show it, since it would be out of order.
  // For intra refresh. See BitstreamParser::Headers.
  uint32_t recovery_pictures = 0;
  bool is_bad_start = false;

  [[nodiscard]] PictureFormat format() const { return {caps, orientation, crop}; }
  [[nodiscard]] bool is_raw() const { return gst::media_type_in(caps.get()) == "video/x-raw"; }
  [[nodiscard]] int64_t pts_ns() const { return int64_t(GST_BUFFER_PTS(buffer.get())); }
  [[nodiscard]] int64_t dts_ns() const { return int64_t(GST_BUFFER_DTS(buffer.get())); }
  [[nodiscard]] size_t size() const { return gst_buffer_get_size(buffer.get()); }
  [[nodiscard]] bool is_keyframe() const {
    return !GST_BUFFER_FLAG_IS_SET(buffer.get(), GST_BUFFER_FLAG_DELTA_UNIT);
  }
};

}  // namespace cudaring::camera
