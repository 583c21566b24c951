#pragma once

#include <gst/video/video.h>

#include <string>

#include "cudaring/frame.hpp"
#include "gst/source/frame_memory.hpp"

namespace cudaring::gst {

/// Turns frames into buffers in the format negotiated with downstream. For the streaming thread.
class BufferFactory {
 public:
  BufferFactory() = default;
  BufferFactory(const BufferFactory&) = delete;
  BufferFactory& operator=(const BufferFactory&) = delete;
  ~BufferFactory() { drop_pool(); }

  /// Notes the frame's format, and says whether it is new. Caps that are corrupt, or that do not
  /// describe the frame, are thrown as ErrorCode::protocol.
  bool note_format(const Frame& frame);

  /// The caps that could be given to downstream, best first. Null before the first frame.
  [[nodiscard]] const Ref<GstCaps>& offers() const { return offers_; }

  /// Takes what it needs from downstream's answer to the allocation query. `context` is null
  /// unless the ring or the caps are CUDA's.
  void configure(GstQuery* allocation, const Ref<GstCudaContext>& context);

  /// Whether downstream can read the frame in place, with no copy.
  [[nodiscard]] bool can_lend(const Frame& frame) const;

  /// Builds the next buffer, less its memory, so that this need not be done between a frame's
  /// arrival and its push.
  void prepare();

  Ref<GstBuffer> lend(Frame frame);
  Ref<GstBuffer> copy(Frame frame);

 private:
  void change_format(const Frame& frame);
  void drop_pool();

  // The producer's format.
  std::string caps_text_;
  Layout layout_;
  Memory ring_memory_ = Memory::host;
  GstVideoInfo video_{};
  GstVideoInfo video_in_slot_{};
  Ref<GstBuffer> prepared_;
  bool has_default_layout_ = false;
  Ref<GstCaps> offers_;

  // What was negotiated with downstream.
  Ref<GstCaps> caps_;
  Memory memory_ = Memory::host;
  bool reads_video_meta_ = false;
  Ref<GstCudaContext> context_;
  Ref<GstCudaStream> stream_;
  Ref<GstCudaStream> own_stream_;
  Ref<GstBufferPool> copies_;

  std::shared_ptr<const MemoryConfig> memory_config_;  // Made from both groups, on first use.
};

}  // namespace cudaring::gst
