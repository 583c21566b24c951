#pragma once

#include <thread>

#include "gst/camera/decode/backlog.hpp"
#include "gst/camera/decode/decoding.hpp"
#include "gst/camera/decode/frame_ring.hpp"

namespace cudaring::camera {

/// A camera's decoding thread and its frame ring, which outlive the camera's connections. It skips
/// pictures when it falls behind, and replaces a decoder that fails. Thread-safe.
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

  /// Never blocks. A packet with no buffer marks the end of a connection.
  void push(MediaPacket packet);

  /// A different `context` replaces the ring, and the consumers reconnect.
  void change(const Settings& settings, Ref<GstCudaContext> context);

  /// Closes the ring at once, whatever the decoder is doing. Only the destructor frees the decoder,
  /// since that blocks the GPU driver, and so every other camera.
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
  Ref<GstCudaContext> context_ GUARDED_BY(mutex_);  // The context that the ring should have.
  std::shared_ptr<FrameRing> ring_ GUARDED_BY(mutex_);
  Backlog backlog_ GUARDED_BY(mutex_);
  std::shared_ptr<Decoding> decoding_ GUARDED_BY(mutex_);
  Deadline stuck_ GUARDED_BY(mutex_);  // When the current packet's decoding counts as stuck.
  Deadline overloaded_until_ GUARDED_BY(mutex_){Timeout(0)};
  bool closed_ GUARDED_BY(mutex_) = false;

  // For the decoder's threads.
  std::atomic<bool> has_frames_ = false;  // Whether the current Decoding has output a frame.
  std::atomic<unsigned> packets_without_frame_ = 0;
  std::atomic<std::optional<State>> reported_;
  unsigned gpu_failures_ = 0;  // Consecutive, with no frame between them.

  std::thread thread_;
};

}  // namespace cudaring::camera
