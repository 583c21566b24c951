#include "gst/sink/slot_pool.hpp"

#include <thread>

#include "base/fail.hpp"
#include "gst/gobject/errors.hpp"
#include "gst/memory/video_layout.hpp"
#include "gst/metadata/caps.hpp"
#include "gst/sink/slot_buffer.hpp"

namespace cudaring::gst {
namespace {

/// Set before the pool is active, and only read after.
struct State {
  State(GstElement* element, std::weak_ptr<Producer> ring, Ref<GstCudaContext> cuda)
      : producer(std::move(ring)), context(std::move(cuda)) {
    g_weak_ref_init(&sink, element);
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { g_weak_ref_clear(&sink); }

  GWeakRef sink{};
  std::weak_ptr<Producer> producer;
  Ref<GstCudaContext> context;
  Layout layout;
  std::shared_ptr<const PoolConfig> memory_config;
};

/// The GObject instance of the CUDA pool and of the host pool.
struct PoolInstance {
  union {
    GstCudaBufferPool cuda;
    GstVideoBufferPool host;
  } parent;
  State* state;
};

State*& state_of(GstBufferPool* pool) {
  return reinterpret_cast<PoolInstance*>(pool)->state;
}

GstBufferPoolClass* parent_of(GstBufferPool* pool) {
  return GST_BUFFER_POOL_CLASS(g_type_class_peek_parent(G_OBJECT_GET_CLASS(pool)));
}

/// Posts the current exception, and aborts the ring. Upstream answers the error with EOS, which
/// consumers would otherwise take for a clean end.
void report_exception(State& state, const char* reason) noexcept {
  if (const auto producer = state.producer.lock()) producer->abort(reason);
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
    if (!gst_caps_is_fixed(caps)) return FALSE;
    const GstVideoInfo info = video_info_of(caps);
    state.layout = layout_of(info, state.context ? Memory::cuda : Memory::host);
    PoolConfig memory_config{{with_layout(info, state.layout), state.context}, state.producer};
    if (const auto producer = state.producer.lock(); producer && state.context) {
      memory_config.stream = Ref(gst_buffer_pool_config_get_cuda_stream(config));
      memory_config.on_foreign_stream = handle_of(memory_config.stream.get()) != producer->stream();
    }
    state.memory_config = std::make_shared<const PoolConfig>(std::move(memory_config));
  } catch (const std::exception& error) {
    GST_CAT_WARNING_OBJECT(cudaring_debug, pool, "Declining a configuration: %s", error.what());
    return FALSE;
  }
  return parent_of(pool)->set_config(pool, config);
}

gboolean start(GstBufferPool* pool) noexcept {
  if (!state_of(pool)->context) return TRUE;  // The parent would allocate buffers ahead.
  if (!parent_of(pool)->start(pool)) return FALSE;
  // The parent pool keeps a freed buffer's memory, so this allocates a reserve. Upstream then has a
  // buffer to write even when the GPU is out of memory.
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
    slot = producer->acquire(state.layout, handle_of(state.memory_config->stream.get()));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::closed) throw;
  }
  return slot ? WritableSlotMemory::lend(std::move(*slot), state.memory_config) : Ref<GstBuffer>();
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
    fail(ErrorCode::out_of_resources,
         "Out of GPU memory: there is none for upstream's next frame. Free some");
  } catch (const std::exception& error) {
    report_exception(state, error.what());
    return GST_FLOW_ERROR;
  }
}

/// A returned buffer goes to its slot's WrapperCache. The pool itself keeps none.
void release_buffer(GstBufferPool* /*pool*/, GstBuffer* buffer) noexcept {
  WritableSlotMemory::take_back(Ref(buffer));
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
    pool->reset_buffer = nullptr;
    pool->release_buffer = release_buffer;
    G_OBJECT_CLASS(klass)->finalize = [](GObject* object) noexcept {
      delete state_of(GST_BUFFER_POOL_CAST(object));
      G_OBJECT_CLASS(parent_of(GST_BUFFER_POOL_CAST(object)))->finalize(object);
    };
  };
  return g_type_register_static_simple(parent, name, sizes.class_size, init_class,
                                       sizeof(PoolInstance), nullptr, GTypeFlags{});
}

}  // namespace

Ref<GstBufferPool> make_slot_pool(GstElement* sink, std::weak_ptr<Producer> producer,
                                  const Ref<GstCudaContext>& context) {
  static const GType cuda_type = register_pool(GST_TYPE_CUDA_BUFFER_POOL, "GstCudaRingCudaPool");
  static const GType host_type = register_pool(GST_TYPE_VIDEO_BUFFER_POOL, "GstCudaRingHostPool");
  Ref pool(GST_BUFFER_POOL_CAST(
      gst_object_ref_sink(g_object_new(context ? cuda_type : host_type, nullptr))));
  if (context) GST_CUDA_BUFFER_POOL_CAST(pool.get())->context = Ref(context).release();
  state_of(pool.get()) = new State(sink, std::move(producer), context);
  return pool;
}

bool is_from_slot_pool(const GstBuffer* buffer) {
  // The CUDA and host pool types have no common base of ours, so compare a method that they share.
  return buffer->pool && GST_BUFFER_POOL_GET_CLASS(buffer->pool)->acquire_buffer == acquire_buffer;
}

}  // namespace cudaring::gst
