#pragma once

#include <list>
#include <memory>
#include <thread>

#include "gst/camera/decode/decoding.hpp"
#include "gst/camera/decode/frame_ring.hpp"

namespace cudaring::camera {

/// Decoders that all the cameras of a process borrow, for single keyframes and for replays. On a
/// GPU a decoder takes 26 MiB and 50 ms to start, and a keyframe takes it only 2 ms. Their frames
/// have to be copied into a ring. A decoder that has been idle for a while is freed. Thread-safe.
class DecoderPool {
  struct Member;

 public:
  using OnFrame = std::function<void(GstBuffer*)>;

  /// One thread's use of a decoder. That goes back to the pool only if it has been drained.
  class Loan {
   public:
    /// @param ring Gets the caps of each frame, before `on_frame` gets the frame.
    /// @param device, urgency As for Decoding.
    Loan(DecoderPool& pool, const MediaPacket& keyframe, FrameRing& ring, int device,
         Urgency urgency, OnFrame on_frame);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();

    // As on Decoding.
    [[nodiscard]] bool takes(const MediaPacket& packet) const;
    void decode(const MediaPacket& packet);
    void drain();

   private:
    DecoderPool& pool_;
    const std::shared_ptr<Member> member_;
    bool is_drained_ = true;
  };

  /// The process's pool, which lasts for as long as any camera has it.
  static std::shared_ptr<DecoderPool> get();

  DecoderPool() : thread_([this] { tend(); }) {}
  DecoderPool(const DecoderPool&) = delete;
  DecoderPool& operator=(const DecoderPool&) = delete;
  ~DecoderPool();

  /// Decodes a keyframe by itself, and sets the ring's caps for it. Only a few run at once, so a
  /// burst needs only a few decoders.
  /// @throws Error If the decoder fails, or gives no picture.
  Ref<GstBuffer> decode_alone(const MediaPacket& keyframe, FrameRing& ring, int device);

 private:
  std::shared_ptr<Member> take(const MediaPacket& keyframe, const FrameRing& ring, int device,
                               Urgency urgency);
  void give_back(const std::shared_ptr<Member>& member, bool is_usable);
  void tend();

  Mutex mutex_;
  ConditionVariable changed_;
  /// The first that fits is lent, so those that a burst has added become idle.
  std::list<std::shared_ptr<Member>> members_ GUARDED_BY(mutex_);
  bool is_closing_ GUARDED_BY(mutex_) = false;
  unsigned keyframes_running_ GUARDED_BY(mutex_) = 0;
  ConditionVariable keyframe_done_;

  std::thread thread_;
};

}  // namespace cudaring::camera
