#pragma once

#include "gst/camera/source/picture_assembler.hpp"
#include "gst/camera/source/rtp_sequencer.hpp"
#include "gst/camera/source/stream_taps.hpp"

namespace cudaring::camera {

/// Turns one track's RTP and RTCP packets into samples, on the threads that receive them.
///
///   RtpSequencer --+-- PictureAssembler, for H.264 and H.265
///                  +-- a depayloader -- parsebin -- StreamTaps, for the rest
class RtpTrack {
 public:
  /// @param caps_for Gives the caps that the SDP has for a payload type, or null.
  RtpTrack(Connection& connection, Track track, Transport transport,
           std::function<Ref<GstCaps>(unsigned)> caps_for);

  /// Whether RTP with these caps can be depayloaded.
  static bool can_unpack(const GstCaps* caps);

  // Each is called from one thread. An audio error does not fail the connection.
  void push_rtp(GstBuffer* buffer) noexcept;
  void push_rtcp(GstBuffer* buffer) noexcept;

 private:
  bool takes_payload_type(unsigned type);
  void start_assembler(Codec codec);
  void start_depayloader();
  void unpack(RtpSequencer::Packet packet, bool after_gap);
  int64_t unwrap(uint32_t timestamp);
  [[nodiscard]] bool hides_no_loss(int64_t timestamp_ns) const;
  void complete(Sample& sample);

  Connection& connection_;
  const Track track_;
  const Transport transport_;
  const std::function<Ref<GstCaps>(unsigned)> caps_for_;
  bool has_failed_ = false;

  std::optional<unsigned> payload_type_;
  Ref<GstCaps> caps_;
  RtpSequencer sequencer_;

  int64_t last_timestamp_ns_ = 0;
  int64_t last_step_ns_ = 0;  // Between the last two pictures.
  bool has_reordered_ = false;
  bool last_had_marker_ = false;
  bool has_markers_ = false;
  bool has_loss_ = false;
  uint16_t own_sequence_ = 0;

  int clock_rate_ = 0;
  std::optional<int64_t> ticks_;  // The last RTP timestamp, extended past 32 bits.

  /// One moment, on the camera's wall clock and as an RTP timestamp.
  struct SenderReport {
    int64_t ntp_time_ns;
    uint32_t timestamp;
  };
  Mutex mutex_;  // RTCP may come on another thread.
  std::optional<SenderReport> report_ GUARDED_BY(mutex_);

  std::optional<PictureAssembler> assembler_;
  StreamTaps taps_;
  std::optional<gst::ElementChain> depayloader_;
};

}  // namespace cudaring::camera
