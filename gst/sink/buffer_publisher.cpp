#include "gst/sink/buffer_publisher.hpp"

#include "gst/memory/video_layout.hpp"
#include "gst/metadata/caps.hpp"
#include "gst/metadata/references.hpp"
#include "gst/sink/slot_pool.hpp"

namespace cudaring::gst {

BufferPublisher::BufferPublisher(GstElement* sink, ProducerOptions options,
                                 Ref<GstCudaContext> context, BufferDescriber& describer)
    : sink_(sink), context_(std::move(context)), describer_(describer) {
  options.memory = context_ ? Memory::cuda : Memory::host;
  if (context_) {
    stream_ = make_stream(context_);
    options.context = context_of(context_, stream_);
    options.stream = handle_of(stream_.get());
  }
  producer_ = std::make_shared<Producer>(std::move(options));
}

void BufferPublisher::set_caps(GstCaps* caps) {
  caps_.clear();
  video_ = video_info_of(caps);
  layout_ = layout_of(video_, producer_->memory());
  // Each consumer picks its own memory feature.
  caps_ =
      take_string(gst_caps_serialize(in_memory(caps, Memory::host).get(), GST_SERIALIZE_FLAG_NONE));
}

bool BufferPublisher::propose_allocation(GstQuery* query) const try {
  GstCaps* caps = nullptr;
  gboolean wants_pool = FALSE;
  gst_query_parse_allocation(query, &caps, &wants_pool);
  if (caps && wants_pool) {
    if (!gst_caps_is_fixed(caps) || !gst_caps_can_intersect(caps, all_caps(Memory::cuda).get())) {
      return false;
    }
    if (memory_of(caps) == producer_->memory()) {
      (void)layout_of(video_info_of(caps), producer_->memory());  // Throws past a limit.
      const Ref<GstBufferPool> pool = make_slot_pool(sink_, producer_, context_);
      const guint size = configure_pool(pool.get(), caps, stream_);
      gst_query_add_allocation_pool(query, pool.get(), size, 0, 0);
      // Do not offer GstVideoMeta here. With it, gst-libav before 1.28 keeps its own pool, and each
      // reference frame is copied twice: by GstVideoDecoder, since it is still mapped, and into a
      // slot. A pool that allows padding has the same effect. Without it there is one copy.
      if (!context_) return true;
    }
  }
  gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, nullptr);
  return true;
} catch (const Error& error) {
  if (error.code() == ErrorCode::out_of_resources) post_warning(sink_, error.what());
  GST_CAT_WARNING_OBJECT(cudaring_debug, sink_, "Declining an allocation query: %s", error.what());
  return false;
}

Status BufferPublisher::publish(GstBuffer* buffer, const FrameInfo& times, Timeout timeout) {
  // A crop that reaches past the size in the caps locates the frame in a larger buffer, and is
  // applied by copying. One within that size is a hint for viewers, and is sent as a meta.
  const GstVideoCropMeta* crop = gst_buffer_get_video_crop_meta(buffer);
  const bool is_hint =
      crop && crop->x + crop->width <= layout_.width && crop->y + crop->height <= layout_.height;
  if (is_hint) crop = nullptr;
  FrameInfo info = describer_.describe(buffer, times, caps_, {.with_crop = is_hint});
  read_origin(buffer, info);

  const WritableSlotMemory* const view = WritableSlotMemory::of(buffer);
  const char* const reason = crop ? "crop" : reason_to_copy(buffer, view);
  const Status status = reason ? publish_copy(buffer, crop, reason, info, timeout)
                               : publish_in_place(buffer, *view, info, timeout);
  if (status == Status::ok || status == Status::dropped) describer_.count_frame();
  return status;
}

const char* BufferPublisher::reason_to_copy(GstBuffer* buffer,
                                            const WritableSlotMemory* view) const {
  if (view && view->pool().producer.lock() == producer_) {
    const bool same = view->slot().layout() == layout_ && has_layout(buffer, video_, layout_);
    return same ? nullptr : "other-layout";
  }
  if (is_from_slot_pool(buffer) && !view) return "no-free-slot";
  const GstCudaMemory* const cuda = cuda_memory_of(buffer);
  if (!context_) return cuda ? "cuda-memory" : "other-pool";
  if (!cuda) return "system-memory";
  return cuda->context == context_.get() ? "other-pool" : "other-context";
}

Status BufferPublisher::publish_in_place(GstBuffer* buffer, const WritableSlotMemory& view,
                                         const FrameInfo& info, Timeout timeout) {
  GstMemory* const memory = gst_buffer_peek_memory(buffer, 0);
  if (context_ && GST_MEMORY_FLAG_IS_SET(memory, GST_CUDA_MEMORY_TRANSFER_NEED_UPLOAD)) {
    // Pixels written through a CPU map lie in staging memory. Mapping for CUDA uploads them.
    const MappedFrame upload(buffer, video_, GST_MAP_READ, Memory::cuda);
  }
  // Anyone else who holds this buffer and maps it for writing now gets a copy.
  GST_MINI_OBJECT_FLAG_SET(memory, GST_MEMORY_FLAG_READONLY);
  return producer_->publish(view.slot(), info, handle_of(view.config->stream.get()), timeout);
}

Status BufferPublisher::publish_copy(GstBuffer* buffer, const GstVideoCropMeta* crop,
                                     const char* reason, const FrameInfo& info, Timeout timeout) {
  GST_CAT_LOG_OBJECT(cudaring_debug, sink_, "Copying a frame: %s", reason);
  GstCudaMemory* const cuda = context_ ? cuda_memory_of(buffer) : nullptr;
  CopySource source{.memory = cuda ? Memory::cuda : Memory::host, .reason = reason};
  struct Input {
    Ref<GstBuffer> buffer;
    std::optional<MappedFrame> mapped;
  };
  const auto input = std::make_shared<Input>();
  input->buffer = Ref<GstBuffer>::share(buffer);
  input->mapped.emplace(buffer, video_, GST_MAP_READ, source.memory);
  const auto planes =
      input->mapped->planes<const std::byte>(layout_, crop ? crop->x : 0, crop ? crop->y : 0);
  source.planes = planes;
  source.owner = input;
  if (cuda) {
    source.context = static_cast<CUcontext>(gst_cuda_context_get_handle(cuda->context));
    source.stream = handle_of(gst_cuda_memory_get_stream(cuda));
    // The copy is ordered behind one stream only, so planes on other streams are waited for here.
    for (guint i = 1; i < gst_buffer_n_memory(buffer); ++i) {
      auto* const other = GST_CUDA_MEMORY_CAST(gst_buffer_peek_memory(buffer, i));
      if (handle_of(gst_cuda_memory_get_stream(other)) != source.stream)
        gst_cuda_memory_sync(other);
    }
  }
  return producer_->publish_copy(layout_, source, info, timeout);
}

void BufferPublisher::skip() {
  producer_->skip();
  describer_.count_frame();
}

}  // namespace cudaring::gst
