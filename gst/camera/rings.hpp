#pragma once

#include "cudaring/packets.hpp"
#include "gst/camera/decode/decoder.hpp"

namespace cudaring::camera {

/// A camera's three rings, which outlast its connections, and the state that they show.
/// Thread-safe, but for what is marked as being for the source, which is for one thread at a time.
///
///   video --+-- ADDRESS.video
///           +-- Decoder -- ADDRESS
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

  /// Ends all three cleanly.
  void close();

  [[nodiscard]] ProducerStats stats() const { return decoder_.ring()->producer().stats(); }

  /// `live` says that packets are coming. The camera is live once they also give frames.
  void report_source(const CameraStatus& status);
  void count_faults(uint64_t mended_times, uint64_t discarded);
  void warn(const std::string& text) const { hooks_.on_warning(text); }
  void fail(const Error& error) const { hooks_.on_failure(error); }

  // For the source.

  /// It never waits. A lossless consumer of packets that is `max_bytes` behind is dropped.
  void publish(Track track, MediaPacket packet);

  /// A connection has ended, so the decoder gives what it holds.
  void end_pictures() { decoder_.push({}); }

  /// Those of the latest packets, which the next ones have to come after.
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

  PacketRing video_;
  PacketRing audio_;
  Decoder decoder_;  // Last, since its thread uses the other members.
};

}  // namespace cudaring::camera
