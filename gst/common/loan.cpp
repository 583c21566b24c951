#include "gst/common/loan.hpp"

#include <algorithm>
#include <mutex>
#include <tuple>
#include <utility>
#include <vector>

#include "gst/common/video.hpp"

namespace cudaring::gst {
namespace {

/// What has been built around a slot, and is idle. Textures, staging memory and encoder
/// registrations hang on a CUDA memory, and building anything takes long with cold caches.
struct Shelf {
  std::mutex mutex;
  std::vector<Ref<GstMemory>> memories;  // Several, if the slot was published more than once.
  Ref<GstBuffer> buffer;                 // With its memory in it.
};

template <class SlotOrFrame>
Shelf& shelf_of(SlotOrFrame& lent) {
  std::shared_ptr<void>& cache = lent.slot_cache();
  if (!cache) cache = std::make_shared<Shelf>();
  return *static_cast<Shelf*>(cache.get());
}

GQuark loan_quark() {
  static const GQuark quark = g_quark_from_static_string("cudaring-loan");
  return quark;
}

Loan* loan_in(GstMemory* memory) {
  return static_cast<Loan*>(gst_mini_object_get_qdata(GST_MINI_OBJECT_CAST(memory), loan_quark()));
}

/// Runs `put` under the lock of the slot's shelf, and then gives the slot or frame back. After that
/// the memory and its loan may be gone.
template <class Put>
void end_loan(GstMemory* memory, Loan& loan, Put put) {
  // A copy: on the shelf the memory is another thread's, and the stream has to outlive the release.
  const std::shared_ptr<const Wrapping> wrapping = loan.wrapping;
  Loan::Lent lent = std::exchange(loan.what, {});
  auto* const frame = std::get_if<Frame>(&lent);

  // The ring does not know of a write that was never published, on a stream that is not its own.
  if (wrapping->on_foreign_stream && !GST_MEMORY_IS_READONLY(memory)) {
    gst_cuda_memory_sync(GST_CUDA_MEMORY_CAST(memory));
  }
  {
    Shelf& shelf = frame ? shelf_of(*frame) : shelf_of(std::get<Slot>(lent));
    const std::scoped_lock lock(shelf.mutex);
    put(shelf);
  }
  // Elements such as cudaconvert read their input on a stream of their own, and drop it without
  // waiting. All of GStreamer's streams are blocking ones, so the default stream covers them.
  constexpr Stream default_stream = nullptr;
  if (!frame) return;
  if (wrapping->stream) frame->keep_until_released(std::const_pointer_cast<Wrapping>(wrapping));
  frame->release({&default_stream, 1});
}

/// Runs when a memory's last reference goes, and says whether to free it.
gboolean dispose_memory(GstMiniObject* object) noexcept {
  GstMemory* const memory = GST_MEMORY_CAST(object);
  Loan& loan = *loan_in(memory);
  if (std::holds_alternative<std::monostate>(loan.what)) return TRUE;
  end_loan(memory, loan,
           [&](Shelf& shelf) { shelf.memories.push_back(Ref<GstMemory>::share(memory)); });
  return FALSE;
}

Ref<GstMemory> wrap_for_cuda(const std::byte* data, const Layout& layout,
                             const Wrapping& wrapping) {
  // GStreamer takes the bytes to copy from the first plane's width, which would cut the chroma of
  // an odd width short. So it is shown a width that covers every plane.
  const size_t row_bytes = std::ranges::max(layout.planes, {}, &Plane::row_bytes).row_bytes;
  GstVideoInfo wide = wrapping.info;
  wide.width = static_cast<gint>(row_bytes / GST_VIDEO_INFO_COMP_PSTRIDE(&wide, 0));

  // With no notify function it would free the address.
  Ref memory(gst_cuda_allocator_alloc_wrapped(
      nullptr, wrapping.context.get(), wrapping.stream.get(), &wide,
      reinterpret_cast<CUdeviceptr>(data), nullptr, [](gpointer) {}));
  if (!memory) throw Error(ErrorCode::cuda, "GStreamer could not wrap a slot as CUDA memory");
  return memory;
}

/// The format and the size decide the layout, and nothing that hangs on a memory needs more.
bool can_share_memory(const Wrapping& a, const Wrapping& b) {
  const auto key = [](const Wrapping& one) {
    return std::tuple(one.context.get(), one.stream.get(), one.info.finfo, one.info.width,
                      one.info.height, one.info.size);
  };
  return key(a) == key(b);
}

/// A memory of that wrapping. Each renegotiation brings a new one, so `idle` is used if it can be:
/// freeing CUDA memory may wait for its stream.
Ref<GstMemory> rewrap(Ref<GstMemory> idle, const std::byte* data, const Layout& layout,
                                  const std::shared_ptr<const Wrapping>& wrapping) {
  Ref<GstMemory> memory = std::move(idle);
  if (!memory || !can_share_memory(*loan_in(memory.get())->wrapping, *wrapping)) {
    memory = wrapping->context
                 ? wrap_for_cuda(data, layout, *wrapping)
                 : Ref(gst_memory_new_wrapped({}, const_cast<std::byte*>(data), layout.size, 0,
                                              layout.size, nullptr, nullptr));
    gst_mini_object_set_qdata(GST_MINI_OBJECT_CAST(memory.get()), loan_quark(), new Loan,
                              [](gpointer loan) { delete static_cast<Loan*>(loan); });
    memory->mini_object.dispose = dispose_memory;
  }
  loan_in(memory.get())->wrapping = wrapping;
  if (wrapping->context) GST_CUDA_MEMORY_CAST(memory.get())->info = wrapping->info;
  return memory;
}

Ref<GstMemory> take_memory(Shelf& shelf) {
  const std::scoped_lock lock(shelf.mutex);
  if (shelf.memories.empty()) return {};
  Ref<GstMemory> memory = std::move(shelf.memories.back());
  shelf.memories.pop_back();
  return memory;
}

void begin_loan(GstMemory* memory, Loan::Lent lent, guint flags) {
  loan_in(memory)->what = std::move(lent);
  memory->mini_object.flags = GST_MINI_OBJECT_FLAG_LOCKABLE | flags;
  memory->offset = 0;
  memory->size = memory->maxsize;
}

// The sink's buffers.

constexpr auto kept_meta_flags =
    static_cast<GstMetaFlags>(GST_META_FLAG_POOLED | GST_META_FLAG_LOCKED);

/// `outdated` is the slot's idle buffer, if it has one.
Ref<GstBuffer> make_buffer(Slot& slot, Ref<GstBuffer> outdated,
                                       const std::shared_ptr<const Wrapping>& wrapping) {
  Ref<GstMemory> idle =
      outdated ? Ref(gst_buffer_get_memory(outdated.get(), 0)) : take_memory(shelf_of(slot));
  outdated = {};
  Ref<GstBuffer> buffer = with_memory(
      empty_buffer(wrapping->info), rewrap(std::move(idle), slot.data(), slot.layout(), wrapping));
  gst_buffer_get_video_meta(buffer.get())->meta.flags = kept_meta_flags;
  return buffer;
}

/// Whether it is the meta that make_buffer() added, and nobody has changed it.
bool is_kept_meta(const GstMeta* meta, const GstVideoInfo& info) {
  if (meta->flags != kept_meta_flags || meta->info->api != GST_VIDEO_META_API_TYPE) return false;
  const auto& video = *reinterpret_cast<const GstVideoMeta*>(meta);
  const guint planes = GST_VIDEO_INFO_N_PLANES(&info);
  return video.flags == GST_VIDEO_FRAME_FLAG_NONE && video.format == GST_VIDEO_INFO_FORMAT(&info) &&
         std::cmp_equal(video.width, info.width) && std::cmp_equal(video.height, info.height) &&
         video.n_planes == planes && std::equal(info.offset, info.offset + planes, video.offset) &&
         std::equal(info.stride, info.stride + planes, video.stride);
}

/// Takes off all that a frame has left on a buffer, and says whether it is then as it was made.
bool make_blank(GstBuffer* buffer, const GstVideoInfo& info) {
  GST_BUFFER_FLAGS(buffer) = 0;
  buffer->pts = buffer->dts = buffer->duration = GST_CLOCK_TIME_NONE;
  buffer->offset = buffer->offset_end = GST_BUFFER_OFFSET_NONE;
  const auto remove_unless_kept = [](GstBuffer*, GstMeta** meta, gpointer made_for) -> gboolean {
    if (!is_kept_meta(*meta, *static_cast<const GstVideoInfo*>(made_for))) {
      (*meta)->flags = GST_META_FLAG_NONE;  // It may be locked.
      *meta = nullptr;
    }
    return TRUE;
  };
  gst_buffer_foreach_meta(buffer, remove_unless_kept, const_cast<GstVideoInfo*>(&info));
  return gst_buffer_get_video_meta(buffer) != nullptr;
}

}  // namespace

Ref<GstMemory> lend_memory(Frame frame, const std::shared_ptr<const Wrapping>& wrapping) {
  guint flags = GST_MEMORY_FLAG_READONLY;
  if (wrapping->context) {
    flags |= GST_CUDA_MEMORY_TRANSFER_NEED_DOWNLOAD;
    // This has an element on another stream wait for ours, which a finished frame does not need.
    if (frame.progress() == Progress::pending) flags |= GST_CUDA_MEMORY_TRANSFER_NEED_SYNC;
  }
  const std::byte* const data = frame.read_on(handle_of(wrapping->stream.get()));
  Ref<GstMemory> memory = take_memory(shelf_of(frame));
  if (!memory || loan_in(memory.get())->wrapping != wrapping) {
    memory = rewrap(std::move(memory), data, frame.layout(), wrapping);
  }
  begin_loan(memory.get(), std::move(frame), flags);
  return memory;
}

Ref<GstBuffer> lend_buffer(Slot slot, const std::shared_ptr<const Wrapping>& wrapping) {
  Shelf& shelf = shelf_of(slot);
  Ref<GstBuffer> buffer;
  if (const std::scoped_lock lock(shelf.mutex); shelf.buffer) buffer = std::move(shelf.buffer);
  if (!buffer || loan_in(gst_buffer_peek_memory(buffer.get(), 0))->wrapping != wrapping) {
    buffer = make_buffer(slot, std::move(buffer), wrapping);
  }
  begin_loan(gst_buffer_peek_memory(buffer.get(), 0), std::move(slot), 0);
  return buffer;
}

void take_back(Ref<GstBuffer> buffer) {
  // Each early return frees the buffer, and leaves the loan to dispose_memory().
  if (GST_BUFFER_FLAG_IS_SET(buffer.get(), GST_BUFFER_FLAG_TAG_MEMORY) ||
      gst_buffer_n_memory(buffer.get()) != 1) {
    return;
  }
  GstMemory* const memory = gst_buffer_peek_memory(buffer.get(), 0);
  Loan* const loan = loan_in(memory);
  // The count comes last, since a meta may refer to the memory.
  if (!loan || !make_blank(buffer.get(), loan->wrapping->info) ||
      GST_MINI_OBJECT_REFCOUNT_VALUE(memory) != 1) {
    return;
  }
  end_loan(memory, *loan, [&](Shelf& shelf) { shelf.buffer = std::move(buffer); });
}

const Loan* loan_of(GstBuffer* buffer) {
  if (gst_buffer_n_memory(buffer) != 1) return nullptr;
  GstMemory* const memory = gst_buffer_peek_memory(buffer, 0);
  return memory->offset == 0 ? loan_in(memory) : nullptr;
}

}  // namespace cudaring::gst
