#pragma once

#include "gst/camera/decode/decoder_pool.hpp"
#include "gst/camera/history.hpp"
#include "gst/camera/replay/turn.hpp"

namespace cudaring::camera {

/// Decodes a part of a camera's history into a private ring, for one consumer and at its pace.
class Replay {
 public:
  /// The camera's parts, which have to outlive the replay.
  struct Camera {
    History& history;
    const Hooks& hooks;
    const std::atomic<bool>& is_closing;
  };

  /// Admits the consumer, which then waits for run(). With no `context` the ring is in host memory.
  /// @param device As for Decoding.
  /// @throws Error ErrorCode::refused if the history does not have what it asks for.
  Replay(const ReplayRequest& request, Camera camera, const Settings& settings,
         Ref<GstCudaContext> context, int device);

  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;
  /// If it has not run, the consumer sees a failure and not an empty stream.
  ~Replay() { ring_.producer().abort("The server could not start the replay"); }

  /// Returns once the ring has ended. A failure goes to the consumer.
  void run() noexcept;

 private:
  void play();
  void decode(const MediaPacket& packet);
  void decode_if_keyframe(const MediaPacket& packet);
  void drain();
  void publish(GstBuffer* frame);
  void check_consumer() const;
  void check_stall(Timeout stalled) const;

  const Camera camera_;
  const int device_;
  ReplayRequest request_;
  History::Cursor cursor_;
  FrameRing ring_;
  const ReplayTurn turn_;
  Urgency urgency_ = Urgency::each_frame;
  bool has_caught_up_ = false;
  bool has_pictures_ = false;  // Whether the camera has any between the start and the end.
  Timeout waited_{0};          // For the consumer, in all.
  std::atomic<bool> is_complete_ = false;
  bool needs_keyframe_ = true;
  std::vector<MediaPacket> last_gop_;  // Only while it decodes keyframes alone.

  const std::shared_ptr<DecoderPool> pool_ = DecoderPool::get();
  std::optional<DecoderPool::Loan> decoder_;
};

}  // namespace cudaring::camera
