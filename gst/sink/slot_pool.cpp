#include "gst/sink/slot_pool.hpp"

#include <thread>

#include "gst/common/errors.hpp"
#include "gst/common/loan.hpp"
#include "gst/common/video.hpp"

namespace cudaring::gst {
namespace {

/// Set before the pool is active, and only read after.
struct State {
  State(GstElement* element, std::weak_ptr<Producer> ring) : producer(std::move(ring)) {
    g_weak_ref_init(&sink, element);
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { g_weak_ref_clear(&sink); }

  GWeakRef sink{};
  std::weak_ptr<Producer> producer;
  GstCudaContext* context = nullptr;  // The pool's own.
  Ref<GstCudaStream> stream;
  Layout layout;
  GstVideoInfo info{};
};

GQuark state_quark() {
  static const GQuark quark = g_quark_from_static_string("cudaring-pool");
  return quark;
}

State* state_of(GstBufferPool* pool) {
  return static_cast<State*>(g_object_get_qdata(G_OBJECT(pool), state_quark()));
}

GstBufferPoolClass* parent_of(GstBufferPool* pool) {
  return GST_BUFFER_POOL_CLASS(g_type_class_peek_parent(G_OBJECT_GET_CLASS(pool)));
}

void report_exception(State& state) noexcept {
  if (const Ref sink(GST_ELEMENT_CAST(g_weak_ref_get(&state.sink))); sink) {
    post_current_exception(sink.get());
  }
}

const gchar** get_options(GstBufferPool* /*pool*/) noexcept {
  static const gchar* options[] = {GST_BUFFER_POOL_OPTION_VIDEO_META, nullptr};
  return options;
}

gboolean set_config(GstBufferPool* pool, GstStructure* config) noexcept {
  State& state = *state_of(pool);
  GstCaps* caps = nullptr;
  if (!gst_buffer_pool_config_get_params(config, &caps, nullptr, nullptr, nullptr) || !caps) {
    return FALSE;
  }
  try {
    const GstVideoInfo info = video_info_of(caps);
    state.layout = layout_of(info, state.context ? Memory::cuda : Memory::host);
    state.info = with_layout(info, state.layout);
  } catch (...) {
    report_exception(state);
    return FALSE;
  }
  if (state.context) state.stream = Ref(gst_buffer_pool_config_get_cuda_stream(config));
  return parent_of(pool)->set_config(pool, config);
}

gboolean start(GstBufferPool* pool) noexcept {
  if (!state_of(pool)->context) return TRUE;  // The parent would allocate buffers ahead.
  if (!parent_of(pool)->start(pool)) return FALSE;
  // The parent keeps this memory, so upstream has somewhere to write even when the GPU is full.
  GstBuffer* reserve = nullptr;
  parent_of(pool)->alloc_buffer(pool, &reserve, nullptr);
  gst_clear_buffer(&reserve);
  return TRUE;
}

Ref<GstBuffer> lend_slot(const State& state) {
  const std::shared_ptr<Producer> producer = state.producer.lock();
  if (!producer) return {};
  std::optional<Slot> slot;
  try {
    slot = producer->acquire(state.layout, handle_of(state.stream.get()));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::closed) throw;
  }
  if (!slot) return {};
  auto loan = std::make_unique<Loan>(std::move(*slot), state.producer);
  loan->on_rings_stream = handle_of(state.stream.get()) == producer->stream();
  return with_memory(
      empty_buffer(state.info),
      state.context ? lend_cuda_memory(std::move(loan), state.info, state.context, state.stream)
                    : lend_host_memory(std::move(loan), state.info));
}

GstFlowReturn acquire_buffer(GstBufferPool* pool, GstBuffer** buffer,
                             GstBufferPoolAcquireParams* params) noexcept {
  State& state = *state_of(pool);
  try {
    // With no memory at all, wait a while for the reserve or a slot to come back.
    for (int tries = 0; tries < 500; ++tries) {
      if (GST_BUFFER_POOL_IS_FLUSHING(pool)) return GST_FLOW_FLUSHING;
      *buffer = lend_slot(state).release();
      if (*buffer) return GST_FLOW_OK;
      if (parent_of(pool)->alloc_buffer(pool, buffer, params) == GST_FLOW_OK) return GST_FLOW_OK;
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    throw Error(ErrorCode::out_of_resources,
                "Out of GPU memory: there is none for upstream's next frame. Free some");
  } catch (...) {
    report_exception(state);
    return GST_FLOW_ERROR;
  }
}

GType register_pool(GType parent, const char* name) {
  GTypeQuery sizes;
  g_type_query(parent, &sizes);
  const auto init_class = [](gpointer klass, gpointer /*data*/) {
    GstBufferPoolClass* const pool = GST_BUFFER_POOL_CLASS(klass);
    pool->get_options = get_options;
    pool->set_config = set_config;
    pool->start = start;
    pool->acquire_buffer = acquire_buffer;
    // Buffers are not kept: a slot's life follows its memory, which other buffers may share.
    pool->reset_buffer = nullptr;
    pool->release_buffer = [](GstBufferPool*, GstBuffer* buffer) { gst_buffer_unref(buffer); };
  };
  return g_type_register_static_simple(parent, name, sizes.class_size, init_class,
                                       sizes.instance_size, nullptr, GTypeFlags{});
}

}  // namespace

Ref<GstBufferPool> make_slot_pool(GstElement* sink, std::weak_ptr<Producer> producer,
                                  const Ref<GstCudaContext>& context) {
  static const GType cuda_type = register_pool(GST_TYPE_CUDA_BUFFER_POOL, "GstCudaRingCudaPool");
  static const GType host_type = register_pool(GST_TYPE_VIDEO_BUFFER_POOL, "GstCudaRingHostPool");
  Ref pool(GST_BUFFER_POOL_CAST(
      gst_object_ref_sink(g_object_new(context ? cuda_type : host_type, nullptr))));

  auto state = std::make_unique<State>(sink, std::move(producer));
  if (context) {
    state->context = GST_CUDA_BUFFER_POOL_CAST(pool.get())->context = Ref(context).release();
  }
  g_object_set_qdata_full(G_OBJECT(pool.get()), state_quark(), state.release(),
                          [](gpointer data) { delete static_cast<State*>(data); });
  return pool;
}

bool is_from_slot_pool(const GstBuffer* buffer) {
  return buffer->pool && state_of(buffer->pool);
}

}  // namespace cudaring::gst
