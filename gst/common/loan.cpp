#include "gst/common/loan.hpp"

#include <algorithm>
#include <mutex>
#include <vector>

namespace cudaring::gst {
namespace {

/// A slot's idle CUDA wrappers. They are used again because textures, staging memory and encoder
/// registrations hang on them. There can be several, if a slot is published more than once.
struct Shelf {
  std::mutex mutex;
  std::vector<Ref<GstMemory>> idle;
};

/// What is attached to a GstMemory of ours.
struct Tag {
  std::unique_ptr<Loan> loan;  // Null while it is on the shelf.
  std::weak_ptr<Shelf> shelf;
};

GQuark tag_quark() {
  static const GQuark quark = g_quark_from_static_string("cudaring-loan");
  return quark;
}

Tag* tag_of(GstMemory* memory) {
  return static_cast<Tag*>(gst_mini_object_get_qdata(GST_MINI_OBJECT_CAST(memory), tag_quark()));
}

void attach(GstMemory* memory, Tag tag) {
  gst_mini_object_set_qdata(GST_MINI_OBJECT_CAST(memory), tag_quark(), new Tag(std::move(tag)),
                            [](gpointer data) { delete static_cast<Tag*>(data); });
}

/// Runs when a wrapper's last reference goes, and says whether to free it.
gboolean shelve(GstMiniObject* object) noexcept {
  GstMemory* const memory = GST_MEMORY_CAST(object);
  Tag& tag = *tag_of(memory);
  const std::unique_ptr<Loan> loan = std::move(tag.loan);  // Ends last: it keeps the slot mapped.
  const std::shared_ptr<Shelf> shelf = tag.shelf.lock();
  if (!loan || !shelf) return TRUE;
  // The ring does not know of a write that was never published, on a stream that is not its own.
  if (!loan->on_rings_stream && !GST_MEMORY_IS_READONLY(memory)) {
    gst_cuda_memory_sync(GST_CUDA_MEMORY_CAST(memory));
  }
  const std::scoped_lock lock(shelf->mutex);
  shelf->idle.push_back(Ref<GstMemory>::share(memory));
  return FALSE;
}

Ref<GstMemory> take_from(Shelf& shelf, const GstVideoInfo& info, GstCudaContext* context,
                         GstCudaStream* stream) {
  Ref<GstMemory> memory;
  if (const std::scoped_lock lock(shelf.mutex); !shelf.idle.empty()) {
    memory = std::move(shelf.idle.back());
    shelf.idle.pop_back();
  }
  auto* const cuda = GST_CUDA_MEMORY_CAST(memory.get());
  // The format and the size decide the layout, and nothing that hangs on a wrapper needs more.
  if (!cuda || cuda->context != context || gst_cuda_memory_get_stream(cuda) != stream ||
      cuda->info.finfo != info.finfo || cuda->info.width != info.width ||
      cuda->info.height != info.height) {
    return {};
  }
  cuda->info = info;
  return memory;
}

Ref<GstMemory> wrap(const std::byte* data, const Layout& layout, const GstVideoInfo& info,
                    GstCudaContext* context, GstCudaStream* stream) {
  // GStreamer takes the bytes to copy from the first plane's width, which would cut the chroma of
  // an odd width short. So it is shown a width that covers every plane.
  const size_t row_bytes = std::ranges::max(layout.planes, {}, &Plane::row_bytes).row_bytes;
  GstVideoInfo wide = info;
  wide.width = static_cast<gint>(row_bytes / GST_VIDEO_INFO_COMP_PSTRIDE(&info, 0));

  // With no notify function it would free the address.
  Ref memory(gst_cuda_allocator_alloc_wrapped(nullptr, context, stream, &wide,
                                              reinterpret_cast<CUdeviceptr>(data), nullptr,
                                              [](gpointer) {}));
  if (!memory) throw Error(ErrorCode::cuda, "GStreamer could not wrap a slot as CUDA memory");
  GST_CUDA_MEMORY_CAST(memory.get())->info = info;
  return memory;
}

}  // namespace

Loan::~Loan() {
  // Elements such as cudaconvert read their input on a stream of their own, and drop it without
  // waiting. All of GStreamer's streams are blocking ones, so the default stream covers them.
  constexpr Stream default_stream = nullptr;
  if (auto* const frame = std::get_if<Frame>(&what)) frame->release({&default_stream, 1});
}

GstMemory* lend_host_memory(std::unique_ptr<Loan> loan, const GstVideoInfo& info) {
  auto* const frame = std::get_if<Frame>(&loan->what);
  const std::byte* const data = frame ? frame->read_on() : std::get<Slot>(loan->what).data();
  GstMemory* const memory = gst_memory_new_wrapped(
      frame ? GST_MEMORY_FLAG_READONLY : GstMemoryFlags{}, const_cast<std::byte*>(data), info.size,
      0, info.size, nullptr, nullptr);
  attach(memory, {std::move(loan)});
  return memory;
}

GstMemory* lend_cuda_memory(std::unique_ptr<Loan> loan, const GstVideoInfo& info,
                            GstCudaContext* context, const Ref<GstCudaStream>& stream) {
  loan->stream = stream;
  guint flags = GST_MINI_OBJECT_FLAG_LOCKABLE;
  const std::byte* data = nullptr;
  if (auto* const frame = std::get_if<Frame>(&loan->what)) {
    flags |= guint{GST_MEMORY_FLAG_READONLY} | GST_CUDA_MEMORY_TRANSFER_NEED_DOWNLOAD;
    // This has an element on another stream wait for ours, which a finished frame does not need.
    if (frame->progress() == Progress::pending) flags |= GST_CUDA_MEMORY_TRANSFER_NEED_SYNC;
    data = frame->read_on(handle_of(stream.get()));
  } else {
    data = std::get<Slot>(loan->what).data();
  }

  const auto [cache, layout] = std::visit(
      [](auto& lent) { return std::pair(&lent.slot_cache(), &lent.layout()); }, loan->what);
  if (!*cache) *cache = std::make_shared<Shelf>();
  const auto shelf = std::static_pointer_cast<Shelf>(*cache);

  Ref<GstMemory> memory = take_from(*shelf, info, context, stream.get());
  if (!memory) {
    memory = wrap(data, *layout, info, context, stream.get());
    attach(memory.get(), {.shelf = shelf});
    memory->mini_object.dispose = shelve;
  }
  tag_of(memory.get())->loan = std::move(loan);
  memory->mini_object.flags = flags;
  memory->offset = 0;
  memory->size = memory->maxsize;
  return memory.release();
}

const Loan* loan_of(GstBuffer* buffer) {
  if (gst_buffer_n_memory(buffer) != 1) return nullptr;
  GstMemory* const memory = gst_buffer_peek_memory(buffer, 0);
  const Tag* const tag = memory->offset == 0 ? tag_of(memory) : nullptr;
  return tag ? tag->loan.get() : nullptr;
}

}  // namespace cudaring::gst
