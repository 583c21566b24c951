#pragma once

#include <gst/rtsp/gstrtspmessage.h>

#include "gst/camera/source/rtp_track.hpp"
#include "gst/camera/source/source.hpp"

namespace cudaring::camera {

/// Reads an RTSP camera. rtspsrc handles the protocol, and a pad probe takes each packet as it
/// arrives. That bypasses the jitter buffers, which add latency, drop packets that contradict what
/// the camera announced, and use two threads per track.
class RtspSource final : public Source {
 public:
  RtspSource(Connection& connection, bool skips_audio);
  ~RtspSource() override;

  [[nodiscard]] CameraStatus describe_silence() const override;
  [[nodiscard]] bool audio_was_refused() const override;

 private:
  bool select(unsigned number, const GstCaps* caps);
  void note_request(GstRTSPMessage* request);
  void tap(GstElement* manager, GstPad* pad);

  const bool skips_audio_;
  const Transport transport_;

  mutable Mutex mutex_;
  bool has_answered_ GUARDED_BY(mutex_) = false;
  std::optional<Track> setting_up_ GUARDED_BY(mutex_);
  std::map<Track, unsigned> chosen_ GUARDED_BY(mutex_);  // Their numbers in the SDP.
  std::map<unsigned, RtpTrack> tracks_ GUARDED_BY(mutex_);
};

}  // namespace cudaring::camera
