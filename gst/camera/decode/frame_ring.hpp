#pragma once

#include <atomic>

#include "gst/camera/hooks.hpp"
#include "gst/gobject/factories.hpp"
#include "gst/sink/buffer_publisher.hpp"
#include "gst/sink/delay_limit.hpp"

namespace cudaring::camera {

/// A camera's ring of frames, and all that a decoder needs of a sink: caps, a pool whose buffers
/// are the ring's slots, and a CUDA context.
class FrameRing {
 public:
  /// With no `context` it is in host memory.
  /// @param hooks Has to outlive it.
  /// @param options The producer's callbacks. `settings` has the other options.
  FrameRing(const Settings& settings, Ref<GstCudaContext> context, const Hooks& hooks,
            ProducerOptions options);
  FrameRing(const FrameRing&) = delete;
  FrameRing& operator=(const FrameRing&) = delete;
  ~FrameRing();

  // Thread-safe.

  [[nodiscard]] Producer& producer() const { return *publisher_.producer(); }
  [[nodiscard]] const Ref<GstCudaContext>& context() const { return context_; }
  void set_max_delay(Timeout max_delay) { max_delay_ = max_delay; }

  /// How far a lossless consumer may delay the decoder. Nothing if no consumer is lossless.
  [[nodiscard]] std::optional<Timeout> lossless_delay() const;

  /// Whether the ring was aborted, as when memory ran out, and has to be replaced.
  [[nodiscard]] bool is_aborted() const { return is_aborted_; }

  /// Throws ErrorCode::cuda after a fatal fault, from which a CUDA context never recovers.
  void check_gpu() const;

  // For the decoder's thread.

  /// The formats that a Batcher reads, in the ring's memory first.
  [[nodiscard]] Ref<GstCaps> accepted_caps() const;
  bool answer(GstQuery* query) const;
  void set_caps(GstCaps* caps);

  /// Publishes a frame from a Decoding, and drops a lossless consumer that is `max_delay` behind.
  /// Returns whether one blocked the call.
  bool publish(GstBuffer* frame);

  /// The same, but calls `on_wait` every so often for as long as a lossless consumer blocks it.
  void publish_patiently(GstBuffer* frame, const std::function<void()>& on_wait);

  void skip(uint64_t frames);

 private:
  std::atomic<bool> is_aborted_ = false;
  std::atomic<Timeout> max_delay_;
  const Ref<GstCudaContext> context_;
  const Ref<GstElement> messenger_ = gst::make_element("pipeline");  // Warnings are posted on it.
  gst::BufferDescriber describer_{messenger_.get()};
  gst::BufferPublisher publisher_;
  gst::DelayLimit delay_limit_;
  Ref<GstCaps> caps_;
};

/// An event callback that forwards a producer's warnings and failures to `hooks`.
std::function<void(const ProducerEvent&)> forward_events(const Hooks& hooks);

}  // namespace cudaring::camera
