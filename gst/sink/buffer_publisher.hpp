#pragma once

#include <gst/video/video.h>

#include <memory>
#include <string>

#include "cudaring/producer.hpp"
#include "gst/sink/buffer_describer.hpp"
#include "gst/sink/slot_buffer.hpp"

namespace cudaring::gst {

/// Turns what arrives on a pad into a producer's frames. For the streaming thread.
class BufferPublisher {
 public:
  /// With no `context` the ring is in host memory.
  BufferPublisher(GstElement* sink, ProducerOptions options, Ref<GstCudaContext> context,
                  BufferDescriber& describer);

  [[nodiscard]] const std::shared_ptr<Producer>& producer() const { return producer_; }

  void set_caps(GstCaps* caps);
  [[nodiscard]] bool has_caps() const { return !caps_.empty(); }

  /// False if the query cannot be answered. That is not an error: upstream may never use the caps.
  bool propose_allocation(GstQuery* query) const;

  /// Publishes the buffer in place if it is a slot of this ring, or else publishes a copy. `times`
  /// has the capture and presentation times.
  Status publish(GstBuffer* buffer, const FrameInfo& times, Timeout timeout);
  void skip();

 private:
  [[nodiscard]] const char* reason_to_copy(GstBuffer* buffer, const WritableSlotMemory* view) const;
  Status publish_in_place(GstBuffer* buffer, const WritableSlotMemory& view, const FrameInfo& info,
                          Timeout timeout);
  Status publish_copy(GstBuffer* buffer, const GstVideoCropMeta* crop, const char* reason,
                      const FrameInfo& info, Timeout timeout);

  GstElement* sink_;
  Ref<GstCudaContext> context_;
  BufferDescriber& describer_;
  Ref<GstCudaStream> stream_;
  std::shared_ptr<Producer> producer_;

  std::string caps_;
  GstVideoInfo video_{};
  Layout layout_;
};

}  // namespace cudaring::gst
