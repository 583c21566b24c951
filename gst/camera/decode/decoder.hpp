#pragma once

#include <thread>

#include "gst/camera/decode/backlog.hpp"
#include "gst/camera/decode/decoding.hpp"
#include "gst/camera/decode/frame_ring.hpp"

namespace cudaring::camera {

/// A camera's decoding thread, with its ring of frames. It outlasts the camera's connections. When
/// it falls behind it skips, and when its decoder fails it starts another. Thread-safe.
class Decoder {
 public:
  /// Each is called on the decoding thread.
  struct Listener {
    std::function<void(const CameraStatus&)> on_status;  ///< Live, overloaded or broken.
    std::function<void()> on_discarded;
    std::function<void()> on_new_ring;
  };

  /// With no `context` the ring is in host memory.
  Decoder(const Settings& settings, Ref<GstCudaContext> context, const Hooks& hooks,
          Listener listener);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder();

  /// It never waits. A packet with no buffer marks the end of a connection.
  void push(MediaPacket packet);

  /// Another `context` needs a new ring, to which the consumers reconnect.
  void change(const Settings& settings, Ref<GstCudaContext> context);

  /// Ends the ring at once, whatever the decoder is doing. The decoder itself goes with this
  /// object, since freeing one keeps the GPU's driver, and so every other camera, waiting.
  void close();

  [[nodiscard]] std::shared_ptr<FrameRing> ring() const;

 private:
  void run();
  std::optional<MediaPacket> next_packet();
  void decode(const MediaPacket& packet);
  std::shared_ptr<Decoding> start_decoding(const MediaPacket& keyframe);
  void stop_decoding();
  void publish(FrameRing& ring, GstBuffer* frame);
  void recover(const Error& error);
  void replace_ring(std::string_view reason);

  const Hooks& hooks_;
  const Listener listener_;

  mutable Mutex mutex_;
  ConditionVariable changed_;
  Settings settings_ GUARDED_BY(mutex_);
  Ref<GstCudaContext> context_ GUARDED_BY(mutex_);  // The one that the ring is to have.
  std::shared_ptr<FrameRing> ring_ GUARDED_BY(mutex_);
  Backlog backlog_ GUARDED_BY(mutex_);
  std::shared_ptr<Decoding> decoding_ GUARDED_BY(mutex_);
  Deadline stuck_ GUARDED_BY(mutex_);  // When the decoder has been at one packet for too long.
  Deadline overloaded_until_ GUARDED_BY(mutex_){Timeout(0)};
  bool closed_ GUARDED_BY(mutex_) = false;

  // For the decoder's threads.
  std::atomic<bool> has_frames_ = false;  // The present Decoding has given one.
  std::atomic<unsigned> packets_without_frame_ = 0;
  std::atomic<std::optional<State>> reported_;
  unsigned gpu_failures_ = 0;  // With no frame between them.

  std::thread thread_;
};

}  // namespace cudaring::camera
