#include "gst/memory/cuda_context.hpp"

#include "base/fail.hpp"
#include "cudaring/gpu.hpp"
#include "gst/metadata/caps.hpp"

namespace cudaring::gst {
namespace {

/// Set while this thread is in ensure(): the calling object, and where offer() stores the context.
thread_local std::pair<const SharedContext*, GstCudaContext**> searching;

bool is_on(const Ref<GstCudaContext>& context, int device) {
  if (!context) return false;
  guint id = 0;
  g_object_get(context.get(), "cuda-device-id", &id, nullptr);
  return device < 0 || id == static_cast<guint>(device);
}

Ref<GstCudaContext> cuda_context_in(GstContext* context) {
  GstCudaContext* found = nullptr;
  if (context && gst_context_has_context_type(context, GST_CUDA_CONTEXT_TYPE)) {
    gst_structure_get(gst_context_get_structure(context), GST_CUDA_CONTEXT_TYPE,
                      GST_TYPE_CUDA_CONTEXT, &found, nullptr);
  }
  return Ref(found);
}

}  // namespace

bool have_gpu() {
  static const bool found = !survey_gpus().gpus.empty();
  return found;
}

Context context_of(const Ref<GstCudaContext>& context, const Ref<GstCudaStream>& stream) {
  using Owner = std::pair<Ref<GstCudaContext>, Ref<GstCudaStream>>;
  return {static_cast<CUcontext>(gst_cuda_context_get_handle(context.get())),
          std::make_shared<Owner>(context, stream)};
}

void load_cuda(int device) {
  const GpuSurvey survey = survey_gpus();
  if (survey.gpus.empty()) fail(ErrorCode::no_gpu, "No CUDA GPU: {}", survey.problem);
  if (device >= std::ssize(survey.gpus)) {
    fail(ErrorCode::no_gpu, "No CUDA GPU: there is no device {}. Set cuda-device-id to -1", device);
  }
  if (!gst_cuda_load_library()) fail(ErrorCode::no_gpu, "GStreamer could not load CUDA");
  gst_cuda_memory_init_once();
}

Ref<GstCudaStream> make_stream(const Ref<GstCudaContext>& context) {
  Ref stream(gst_cuda_stream_new(context.get()));
  if (!stream) fail(ErrorCode::cuda, "GStreamer could not create a CUDA stream");
  return stream;
}

GstCudaMemory* cuda_memory_of(GstBuffer* buffer) {
  const guint count = gst_buffer_n_memory(buffer);
  for (guint i = 0; i < count; ++i) {
    if (!gst_is_cuda_memory(gst_buffer_peek_memory(buffer, i))) return nullptr;
  }
  return count > 0 ? GST_CUDA_MEMORY_CAST(gst_buffer_peek_memory(buffer, 0)) : nullptr;
}

Ref<GstCudaStream> stream_of(GstBufferPool* pool, GstCudaContext* context) {
  if (!pool || !GST_IS_CUDA_BUFFER_POOL(pool) || GST_CUDA_BUFFER_POOL(pool)->context != context) {
    return {};
  }
  GstStructure* const config = gst_buffer_pool_get_config(pool);
  Ref stream(gst_buffer_pool_config_get_cuda_stream(config));
  gst_structure_free(config);
  return stream;
}

std::optional<guint> try_configure_pool(GstBufferPool* pool, GstCaps* caps,
                                        const Ref<GstCudaStream>& stream, guint least, guint most) {
  auto size = static_cast<guint>(video_info_of(caps).size);
  GstStructure* config = gst_buffer_pool_get_config(pool);
  gst_buffer_pool_config_set_params(config, caps, size, least, most);
  gst_buffer_pool_config_add_option(config, GST_BUFFER_POOL_OPTION_VIDEO_META);
  if (stream) gst_buffer_pool_config_set_cuda_stream(config, stream.get());
  if (!gst_buffer_pool_set_config(pool, config)) return std::nullopt;
  config = gst_buffer_pool_get_config(pool);
  gst_buffer_pool_config_get_params(config, nullptr, &size, nullptr, nullptr);
  gst_structure_free(config);
  return size;
}

guint configure_pool(GstBufferPool* pool, GstCaps* caps, const Ref<GstCudaStream>& stream) {
  if (const std::optional<guint> size = try_configure_pool(pool, caps, stream, 0, 0)) return *size;
  // A CUDA pool allocates one frame to learn its size, so this is an allocation failure.
  fail(ErrorCode::out_of_resources,
       "Out of GPU memory, or the CUDA context has failed: no buffer pool for frames of {} "
       "bytes. Free some",
       video_info_of(caps).size);
}

Ref<GstCudaContext> SharedContext::ensure(int device) {
  {
    const Lock lock(mutex_);
    wanted_device_ = device;
    if (!is_on(context_, device) && is_on(offered_, device)) context_ = offered_;
    if (is_on(context_, device)) return context_;
  }
  load_cuda(device);

  // GStreamer asks the neighbouring elements, then the application, and else makes a context. It
  // expects the element's set_context, and so offer(), to fill in `found`.
  GstCudaContext* found = nullptr;
  searching = {this, &found};
  gst_cuda_ensure_element_context(element_, device, &found);
  searching = {};
  if (!found) fail(ErrorCode::cuda, "GStreamer could not create a CUDA context");
  const Lock lock(mutex_);
  return context_ = Ref(found);
}

void SharedContext::adopt(Ref<GstCudaContext> context) {
  const Lock lock(mutex_);
  std::swap(context_, context);  // The old one is dropped after the unlock.
}

Ref<GstCudaContext> SharedContext::get() const {
  const Lock lock(mutex_);
  return context_;
}

void SharedContext::clear() {
  std::pair<Ref<GstCudaContext>, Ref<GstCudaContext>> old;  // Dropped after the unlock.
  const Lock lock(mutex_);
  old = {std::move(context_), std::move(offered_)};
}

void SharedContext::offer(GstContext* context) {
  Ref<GstCudaContext> offered = cuda_context_in(context);
  if (!offered) return;
  const Lock lock(mutex_);
  if (searching.first == this && !*searching.second && is_on(offered, wanted_device_)) {
    *searching.second = Ref(offered).release();
  }
  // The first offer is kept, as GStreamer's own elements do.
  if (!offered_) offered_ = std::move(offered);
}

bool SharedContext::answer(GstQuery* query) const {
  return GST_QUERY_TYPE(query) == GST_QUERY_CONTEXT &&
         gst_cuda_handle_context_query(element_, query, get().get());
}

}  // namespace cudaring::gst
