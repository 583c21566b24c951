#pragma once

#include "cudaring/packets.hpp"
#include "gst/camera/decode/decoder.hpp"
#include "gst/camera/replay/replays.hpp"

namespace cudaring::camera {

/// A camera's three rings, which outlive its connections, and the status that they report.
/// Thread-safe, except for the methods under "For the source", which one thread calls at a time.
///
///   video --+-- ADDRESS.video
///           +-- Decoder -- ADDRESS
///           +-- History -- Replays -- a private ring for each
///   audio ----- ADDRESS.audio
class CameraRings {
 public:
  /// @throws Error If an address is taken, or the GPU cannot be used.
  CameraRings(const Settings& settings, Ref<GstCudaContext> context, Hooks hooks);
  CameraRings(const CameraRings&) = delete;
  CameraRings& operator=(const CameraRings&) = delete;
  ~CameraRings();

  /// The address stays the same.
  void change(const Settings& settings, Ref<GstCudaContext> context);

  /// Closes all three rings cleanly.
  void close();

  [[nodiscard]] ProducerStats stats() const { return decoder_.ring()->producer().stats(); }

  /// `live` here means that packets arrive. The camera is reported live once they decode to frames.
  void report_source(const CameraStatus& status);
  void count_faults(uint64_t mended_times, uint64_t discarded);
  void warn(const std::string& text) const { hooks_.on_warning(text); }
  void fail(const Error& error) const { hooks_.on_failure(error); }

  // For the source.

  /// Never blocks. A lossless packet consumer that is `max_bytes` behind is dropped.
  void publish(Track track, MediaPacket packet);

  /// A picture has begun to arrive.
  void announce_picture() { decoder_.alert(); }

  /// Drains the decoder at the end of a connection.
  void end_pictures() { decoder_.push({}, is_live_); }

  /// Each track's latest PTS, which the next connection's packets have to follow.
  [[nodiscard]] TrackTimes last_times() const { return last_times_; }

 private:
  struct PacketRing {
    PacketRing(const Settings& settings, const char* ending, const Hooks& hooks);
    void publish(const MediaPacket& packet);

    PacketProducer producer;
    const Ref<GstElement> messenger = gst::make_element("pipeline");
    gst::BufferDescriber describer{messenger.get()};
    Ref<GstCaps> caps;
    std::string caps_text;
  };

  void report_decoder(const CameraStatus& status);
  void show(const CameraStatus& status) REQUIRES(mutex_);

  const Hooks hooks_;
  std::atomic<unsigned> rotate_;
  Orientation orientation_;  // Of the last keyframe.
  TrackTimes last_times_{};

  Mutex mutex_;  // Taken before the decoder's.
  bool has_packets_ GUARDED_BY(mutex_) = false;
  std::optional<CameraStatus> shown_ GUARDED_BY(mutex_);
  std::atomic<bool> is_live_ = false;  // Whether `shown_` says so.

  PacketRing video_;
  PacketRing audio_;
  History history_;
  Replays replays_{history_, hooks_};
  Decoder decoder_;  // Last, since its thread uses the other members.
};

}  // namespace cudaring::camera
