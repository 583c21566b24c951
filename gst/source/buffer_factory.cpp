#include "gst/source/buffer_factory.hpp"

#include "base/fail.hpp"
#include "gst/gobject/errors.hpp"
#include "gst/memory/video_layout.hpp"
#include "gst/metadata/caps.hpp"
#include "gst/metadata/peer_text.hpp"
#include "gst/metadata/references.hpp"

namespace cudaring::gst {
namespace {

/// Before 1.24.4, GstCudaMemory puts the third plane of I420 and similar formats half a row later
/// than a slot does. Its copy of a slot would keep our bytes, but describe them with its offsets.
bool cuda_memory_lays_out_otherwise(const GstVideoInfo& info) {
  guint major = 0;
  guint minor = 0;
  guint micro = 0;
  guint nano = 0;
  gst_version(&major, &minor, &micro, &nano);
  return minor == 24 && micro < 4 && info.finfo->n_planes == 3 && info.finfo->h_sub[1] != 0;
}

}  // namespace

bool BufferFactory::note_format(const Frame& frame) {
  if (frame.info().caps == caps_text_ && frame.layout() == layout_ &&
      frame.memory() == ring_memory_) {
    return false;
  }
  change_format(frame);
  return true;
}

void BufferFactory::change_format(const Frame& frame) {
  const Ref<GstCaps> plain = parse_caps(frame.info().caps, frame.layout());
  caps_text_ = frame.info().caps;
  layout_ = frame.layout();
  ring_memory_ = frame.memory();
  video_ = video_info_of(plain.get());
  video_in_slot_ = with_layout(video_, layout_);
  prepared_ = {};
  memory_config_.reset();
  const bool differs = ring_memory_ == Memory::cuda && cuda_memory_lays_out_otherwise(video_);
  has_default_layout_ = !differs && layout_ == layout_of(video_, ring_memory_);

  // The memory that needs no copy comes first.
  Ref<GstCaps> cuda = in_memory(plain.get(), Memory::cuda);
  if (!gst_caps_can_intersect(cuda.get(), all_caps_in(Memory::cuda).get())) {
    offers_ = plain;
  } else if (ring_memory_ == Memory::cuda) {
    offers_ = Ref(gst_caps_merge(cuda.release(), Ref(plain).release()));
  } else {
    offers_ = Ref(gst_caps_merge(Ref(plain).release(), cuda.release()));
  }
}

void BufferFactory::configure(GstQuery* allocation, const Ref<GstCudaContext>& context) {
  drop_pool();
  memory_config_.reset();
  GstCaps* caps = nullptr;
  gst_query_parse_allocation(allocation, &caps, nullptr);
  caps_ = Ref<GstCaps>::share(caps);
  memory_ = memory_of(caps);
  reads_video_meta_ = gst_query_find_allocation_meta(allocation, GST_VIDEO_META_API_TYPE, nullptr);

  if (context.get() != context_.get()) own_stream_ = {};
  context_ = context;
  stream_ = {};
  if (!context_) return;
  // Prefer downstream's CUDA stream, which orders its work after the producer's with no waiting.
  if (gst_query_get_n_allocation_pools(allocation) > 0) {
    GstBufferPool* pool = nullptr;
    gst_query_parse_nth_allocation_pool(allocation, 0, &pool, nullptr, nullptr, nullptr);
    stream_ = stream_of(Ref(pool).get(), context_.get());
  }
  if (!stream_ && !own_stream_) own_stream_ = make_stream(context_);
  if (!stream_) stream_ = own_stream_;
}

bool BufferFactory::can_lend(const Frame& frame) const {
  // GstCudaMemory assumes GStreamer's default layout, whatever a GstVideoMeta says.
  return frame.memory() == memory_ &&
         (has_default_layout_ || (memory_ == Memory::host && reads_video_meta_));
}

void BufferFactory::prepare() {
  if (prepared_ || !offers_) return;
  prepared_ = empty_buffer(video_in_slot_);
  for (const Reference time : {Reference::original, Reference::capture}) {
    set_reference_time(prepared_.get(), time, 0);
  }
  set_origin(prepared_.get(), {});
}

Ref<GstBuffer> BufferFactory::lend(Frame frame) {
  prepare();
  if (!memory_config_) {
    memory_config_ =
        std::make_shared<const MemoryConfig>(MemoryConfig{video_in_slot_, context_, stream_});
  }
  Ref<GstMemory> memory = wrap_frame(std::move(frame), memory_config_);
  return with_memory(std::move(prepared_), std::move(memory));
}

Ref<GstBuffer> BufferFactory::copy(Frame frame) {
  const bool to_gpu = memory_ == Memory::cuda;
  if (!copies_) {
    Ref pool(to_gpu ? gst_cuda_buffer_pool_new(context_.get()) : gst_video_buffer_pool_new());
    configure_pool(pool.get(), caps_.get(), to_gpu ? stream_ : Ref<GstCudaStream>());
    gst_buffer_pool_set_active(pool.get(), TRUE);
    copies_ = std::move(pool);
  }
  GstBuffer* acquired = nullptr;
  if (gst_buffer_pool_acquire_buffer(copies_.get(), &acquired, nullptr) != GST_FLOW_OK) {
    fail(ErrorCode::out_of_resources,
         "Out of {} memory for a copy of a frame. Free some, or shorten the queues downstream",
         to_gpu ? "GPU" : "host");
  }
  Ref buffer(acquired);

  // A frame in host memory is copied through a CPU map, and GStreamer uploads it if needed.
  const Memory target = frame.memory() == Memory::cuda ? memory_ : Memory::host;
  const MappedFrame mapped(buffer.get(), video_, GST_MAP_WRITE, target);
  frame.copy_to(mapped.planes<std::byte>(layout_), target, handle_of(stream_.get()));
  return buffer;
}

void BufferFactory::drop_pool() {
  if (copies_) gst_buffer_pool_set_active(copies_.get(), FALSE);
  copies_ = {};
}

}  // namespace cudaring::gst
