#pragma once

#include <thread>

#include "gst/camera/decode/backlog.hpp"
#include "gst/camera/decode/decoder_pool.hpp"
#include "gst/camera/history.hpp"

namespace cudaring::camera {

/// A camera's decoding thread and its frame ring, which outlive the camera's connections. It skips
/// pictures when it falls behind, and replaces a decoder that fails. Thread-safe.
///
/// It decodes the least that serves the ring's demand. For all pictures it has a decoder of its
/// own, which writes into the ring's slots. For keyframes it borrows one from the DecoderPool.
class Decoder {
 public:
  /// Each is called on the decoding thread, except for `on_replay`.
  struct Listener {
    std::function<void(const CameraStatus&)> on_status;  ///< Live, overloaded or broken.
    std::function<void()> on_discarded;
    std::function<void()> on_new_ring;
    /// As in ProducerOptions, with the ring's settings and context, and the device to decode on.
    std::function<void(const ReplayRequest&, const Settings&, Ref<GstCudaContext>, int device)>
        on_replay;
  };

  /// With no `context` the ring is in host memory.
  Decoder(const Settings& settings, Ref<GstCudaContext> context, const Hooks& hooks,
          History& history, Listener listener);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder();

  /// Adds the packet to the history, and never blocks. One with no buffer marks the end of a
  /// connection.
  /// @param is_live Whether the camera is reported as live. Until it is, and after each change of
  ///     format, a picture is decoded even with no demand, to find out whether that works.
  void push(const MediaPacket& packet, bool is_live);

  /// Wakes the thread ahead of a packet. See "The early wake-up" in docs/internals/architecture.md.
  void alert();

  /// A different `context` replaces the ring, and the consumers reconnect.
  void change(const Settings& settings, Ref<GstCudaContext> context);

  /// Closes the ring at once, whatever the decoder is doing. Only the destructor frees the decoder,
  /// since that blocks the GPU driver, and so every other camera.
  void close();

  [[nodiscard]] std::shared_ptr<FrameRing> ring() const;

 private:
  struct Job {
    MediaPacket packet;
    bool is_alone = false;  ///< A keyframe that no other picture follows.
  };

  std::shared_ptr<FrameRing> make_ring(const Settings& settings, Ref<GstCudaContext> context);
  /// The GPU whose decoders are to be used, or -1 if the CPU has to decode this stream.
  [[nodiscard]] int device() const;
  void start_replay(const ReplayRequest& request) const;
  void read_demand();
  void note_keyframe(const MediaPacket& keyframe, bool is_live) REQUIRES(mutex_);
  bool follow_demand() REQUIRES(mutex_);
  void start_at_present() REQUIRES(mutex_);
  void start_at(int64_t time_ns, std::vector<MediaPacket> packets) REQUIRES(mutex_);

  void run();
  std::optional<Job> next_job();
  bool shed(bool is_alone) REQUIRES(mutex_);
  void decode(const MediaPacket& packet);
  void decode_alone(const MediaPacket& keyframe);
  void continue_for_lossless(const MediaPacket& keyframe, const History::Cursor& from_keyframe);
  void report_frame(int64_t time_ns);
  std::shared_ptr<Decoding> start_decoding(const MediaPacket& keyframe);
  void stop_decoding();
  void publish(FrameRing& ring, GstBuffer* frame);
  void recover(const Error& error);
  void replace_ring(std::string_view reason);

  const Hooks& hooks_;
  const Listener listener_;
  History& history_;
  const std::shared_ptr<DecoderPool> pool_ = DecoderPool::get();

  mutable Mutex mutex_;
  ConditionVariable changed_;
  Settings settings_ GUARDED_BY(mutex_);
  Ref<GstCudaContext> context_ GUARDED_BY(mutex_);  // The context that the ring should have.
  Backlog backlog_ GUARDED_BY(mutex_);
  std::shared_ptr<Decoding> decoding_ GUARDED_BY(mutex_);
  Deadline stuck_ GUARDED_BY(mutex_);  // When the current packet's decoding counts as stuck.
  Deadline overloaded_until_ GUARDED_BY(mutex_){Timeout(0)};
  bool closed_ GUARDED_BY(mutex_) = false;

  Demand demand_ GUARDED_BY(mutex_) = Demand::nothing;   // The ring's.
  Demand decoded_ GUARDED_BY(mutex_) = Demand::nothing;  // What goes into the backlog.
  PictureFormat format_ GUARDED_BY(mutex_);              // Of the newest keyframe.
  bool is_proven_ GUARDED_BY(mutex_) = false;            // The stream is known to decode.
  int64_t format_since_ns_ GUARDED_BY(mutex_) = 0;       // An earlier frame proves nothing.
  std::vector<int64_t> uncounted_ GUARDED_BY(mutex_);    // Pictures that wait for that proof.
  bool keyframes_stand_alone_ GUARDED_BY(mutex_) = true;
  Deadline alone_again_ GUARDED_BY(mutex_){Timeout(0)};  // After a keyframe has failed by itself.
  std::atomic<int64_t> start_ns_ = 0;  // Earlier pictures are decoded only as references.

  // For the decoder's threads.
  std::atomic<bool> has_frames_ = false;  // Whether the current Decoding has output a frame.
  // Whether decoding last restarted because we skipped packets, and not because some were lost.
  std::atomic<bool> has_restarted_by_skipping_ = false;
  std::atomic<unsigned> packets_without_frame_ = 0;
  std::atomic<std::optional<State>> reported_;
  std::atomic<unsigned> gpu_failures_ = 0;  // Consecutive, with no frame between them.

  std::shared_ptr<FrameRing> ring_ GUARDED_BY(mutex_);  // Its callbacks use the members above.
  std::thread thread_;
};

}  // namespace cudaring::camera
