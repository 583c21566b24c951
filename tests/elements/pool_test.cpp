// The life of a slot's buffer and memory, which are kept from one frame to the next.
#include <atomic>

#include "elements/check.hpp"
#include "kernels/pattern/pattern.hpp"

namespace cudaring::test {
namespace {

/// Stands where an upstream element would, with the pool that the sink proposes.
class Upstream {
 public:
  Upstream() : producer_(ring_.from_app(), GST_STATE_PAUSED) {
    const Ref caps(gst_caps_from_string(video(Ring::small).c_str()));
    const Ref query(gst_query_new_allocation(caps.get(), TRUE));
    EXPECT(gst_pad_query(GST_BASE_SINK_PAD(producer_["sink"]), query.get()));
    GstBufferPool* pool = nullptr;
    gst_query_parse_nth_allocation_pool(query.get(), 0, &pool, nullptr, nullptr, nullptr);
    pool_ = Ref(pool);
    EXPECT(gst_buffer_pool_set_active(pool, TRUE));
  }
  Upstream(const Upstream&) = delete;
  Upstream& operator=(const Upstream&) = delete;
  ~Upstream() { gst_buffer_pool_set_active(pool_.get(), FALSE); }

  void reconfigure(const std::function<void(GstStructure*)>& change) const {
    EXPECT(gst_buffer_pool_set_active(pool_.get(), FALSE));
    GstStructure* const config = gst_buffer_pool_get_config(pool_.get());
    change(config);
    EXPECT(gst_buffer_pool_set_config(pool_.get(), config));
    EXPECT(gst_buffer_pool_set_active(pool_.get(), TRUE));
  }

  [[nodiscard]] Ref<GstBuffer> acquire() const {
    GstBuffer* buffer = nullptr;
    EXPECT(gst_buffer_pool_acquire_buffer(pool_.get(), &buffer, nullptr) == GST_FLOW_OK);
    return Ref(buffer);
  }

  [[nodiscard]] int64_t slots() const { return producer_.stat("sink", "slots"); }
  [[nodiscard]] GstCudaContext* context() const {
    return GST_CUDA_BUFFER_POOL(pool_.get())->context;
  }

 private:
  Ring ring_;
  Pipeline producer_;
  Ref<GstBufferPool> pool_;
};

GstMemory* memory_in(const Ref<GstBuffer>& buffer) {
  return gst_buffer_peek_memory(buffer.get(), 0);
}

/// Says whether the object was marked before. Its address would not tell: malloc reuses those.
bool mark(void* object) {
  const GQuark quark = g_quark_from_static_string("test-mark");
  const bool marked = gst_mini_object_get_qdata(GST_MINI_OBJECT_CAST(object), quark) != nullptr;
  gst_mini_object_set_qdata(GST_MINI_OBJECT_CAST(object), quark, object, nullptr);
  return marked;
}

}  // namespace

ELEMENT_TEST(a_slots_buffer_comes_back_with_nothing_of_the_last_frame) {
  const Upstream upstream;
  Ref<GstBuffer> buffer = upstream.acquire();
  const gsize size = gst_buffer_get_size(buffer.get());
  mark(buffer.get());
  buffer->pts = buffer->dts = buffer->duration = buffer->offset = buffer->offset_end = 7;
  GST_BUFFER_FLAG_SET(buffer.get(), GST_BUFFER_FLAG_DISCONT | guint{GST_VIDEO_BUFFER_FLAG_TFF});
  gst_buffer_add_video_crop_meta(buffer.get());
  gst_buffer_add_video_region_of_interest_meta(buffer.get(), "face", 1, 2, 3, 4)->meta.flags =
      GstMetaFlags(GST_META_FLAG_POOLED | GST_META_FLAG_LOCKED);
  gst_buffer_resize(buffer.get(), 4, 8);
  GST_MINI_OBJECT_FLAG_SET(memory_in(buffer), GST_MEMORY_FLAG_READONLY);
  buffer = {};

  buffer = upstream.acquire();
  EXPECT(mark(buffer.get()));
  for (const guint64 field :
       {buffer->pts, buffer->dts, buffer->duration, buffer->offset, buffer->offset_end}) {
    EXPECT(field == G_MAXUINT64);
  }
  EXPECT_EQ(GST_BUFFER_FLAGS(buffer.get()), 0);
  gpointer state = nullptr;
  EXPECT(gst_buffer_iterate_meta(buffer.get(), &state)->info->api == GST_VIDEO_META_API_TYPE);
  EXPECT(!gst_buffer_iterate_meta(buffer.get(), &state));
  EXPECT_EQ(gst_buffer_get_size(buffer.get()), size);
  EXPECT_EQ(memory_in(buffer)->offset, 0);
  EXPECT(gst_buffer_is_all_memory_writable(buffer.get()));
  EXPECT_EQ(upstream.slots(), 1);
}

ELEMENT_TEST(host_upstream_is_invited_to_use_its_own_strides_only_where_it_gets_no_pool) {
  const Ring ring;
  const Pipeline producer(ring.from_app(), GST_STATE_PAUSED);
  const Ref caps(gst_caps_from_string(video(Ring::small).c_str()));
  for (const bool wants_pool : {true, false}) {
    const Ref query(gst_query_new_allocation(caps.get(), wants_pool));
    EXPECT(gst_pad_query(GST_BASE_SINK_PAD(producer["sink"]), query.get()));
    EXPECT_EQ(gst_query_get_n_allocation_pools(query.get()), wants_pool);
    EXPECT_EQ(gst_query_find_allocation_meta(query.get(), GST_VIDEO_META_API_TYPE, nullptr),
              !wants_pool);
  }
}

ELEMENT_TEST(a_slot_stays_lent_while_its_memory_lives_outside_its_buffer) {
  const Upstream upstream;
  Ref<GstBuffer> buffer = upstream.acquire();
  mark(memory_in(buffer));
  Ref shared(gst_buffer_get_memory(buffer.get(), 0));
  buffer = {};

  const Ref<GstBuffer> other = upstream.acquire();
  EXPECT(!mark(memory_in(other)));
  shared = {};
  EXPECT(mark(memory_in(upstream.acquire())));
  EXPECT_EQ(upstream.slots(), 2);
}

ELEMENT_TEST(a_buffer_that_was_given_other_memory_is_not_lent_again) {
  const Upstream upstream;
  for (const guint others : {0, 1, 2}) {
    Ref<GstBuffer> buffer = upstream.acquire();
    EXPECT(!mark(buffer.get()));
    EXPECT_EQ(mark(memory_in(buffer)), others > 0);
    gst_buffer_remove_all_memory(buffer.get());
    for (guint i = 0; i < others; ++i) {
      gst_buffer_append_memory(buffer.get(), gst_allocator_alloc(nullptr, 16, nullptr));
    }
    GST_BUFFER_FLAGS(buffer.get()) = 0;  // Not even the tag tells of it.
  }
  EXPECT(!mark(upstream.acquire().get()));
  EXPECT_EQ(upstream.slots(), 1);
}

ELEMENT_TEST(a_slot_that_fits_a_new_format_gets_a_buffer_that_describes_it) {
  const Upstream upstream;
  EXPECT(gst_buffer_get_video_meta(upstream.acquire().get())->format == GST_VIDEO_FORMAT_NV12);
  upstream.reconfigure([](GstStructure* config) {
    const Ref caps(gst_caps_from_string(video("format=I420,width=48,height=64").c_str()));
    gst_buffer_pool_config_set_params(config, caps.get(), 48 * 64 * 3 / 2, 0, 0);
  });
  const Ref<GstBuffer> buffer = upstream.acquire();
  const GstVideoMeta* const meta = gst_buffer_get_video_meta(buffer.get());
  EXPECT(meta->format == GST_VIDEO_FORMAT_I420 && meta->width == 48 && meta->n_planes == 3);
  EXPECT_EQ(gst_buffer_get_size(buffer.get()), make_layout("I420", 48, 64, memory()).size);
  EXPECT_EQ(upstream.slots(), 1);
}

ELEMENT_TEST(a_video_meta_that_was_changed_is_not_lent_again) {
  const Upstream upstream;
  const std::function<void(GstVideoMeta&)> changes[] = {
      [](GstVideoMeta& meta) { ++meta.offset[1]; },
      [](GstVideoMeta& meta) { ++meta.stride[0]; },
      [](GstVideoMeta& meta) { --meta.width; },
      [](GstVideoMeta& meta) { --meta.height; },
      [](GstVideoMeta& meta) { --meta.n_planes; },
      [](GstVideoMeta& meta) { meta.format = GST_VIDEO_FORMAT_NV21; },
      [](GstVideoMeta& meta) { meta.flags = GST_VIDEO_FRAME_FLAG_TFF; }};
  for (const auto& change : changes) {
    const Ref<GstBuffer> buffer = upstream.acquire();
    EXPECT(!mark(buffer.get()));
    change(*gst_buffer_get_video_meta(buffer.get()));
  }
  const Ref<GstBuffer> buffer = upstream.acquire();
  EXPECT(!mark(buffer.get()));
  EXPECT(gst_buffer_get_video_meta(buffer.get())->flags == GST_VIDEO_FRAME_FLAG_NONE);
  EXPECT_EQ(upstream.slots(), 1);
}

ELEMENT_TEST(each_side_makes_one_memory_for_a_slot_however_often_it_renegotiates) {
  const Ring ring;
  const Pipeline consumer(ring.to_app("io-mode=import"), GST_STATE_NULL);
  const Pipeline producer(ring.from_pattern("num-buffers=100"), GST_STATE_NULL);
  std::atomic<int> made[2];
  std::atomic<int> queries[2];
  for (const int side : {0, 1}) {
    GstElement* const sink = side == 0 ? producer["sink"] : consumer["out"];
    const int types =
        GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_QUERY_DOWNSTREAM | GST_PAD_PROBE_TYPE_PUSH;
    watch(sink, "sink", types, [&, side, sink](GstPadProbeInfo* info) {
      if (!GST_IS_BUFFER(info->data)) {
        queries[side] += GST_QUERY_TYPE(info->data) == GST_QUERY_ALLOCATION ? 1 : 0;
        return;
      }
      GstBuffer* const buffer = GST_PAD_PROBE_INFO_BUFFER(info);
      made[side] += mark(gst_buffer_peek_memory(buffer, 0)) ? 0 : 1;
      if (buffer->offset % 5 == 0)
        gst_pad_push_event(GST_BASE_SINK_PAD(sink), gst_event_new_reconfigure());
    });
  }
  consumer.set_state(GST_STATE_PLAYING);
  producer.set_state(GST_STATE_PLAYING);
  for (int i = 0; i < 100; ++i) EXPECT(has_pattern(consumer.pull()));
  for (const int side : {0, 1}) {
    EXPECT(queries[side] >= 20);
    EXPECT(made[side] <= 4 + 3 + 1);
  }
  EXPECT_EQ(producer.stat("sink", "copies"), 0);
}

ELEMENT_TEST(gpu_an_unpublished_write_on_another_stream_ends_before_its_slot_is_free) {
  const Upstream upstream;
  const Ref stream(gst_cuda_stream_new(upstream.context()));
  upstream.reconfigure(
      [&](GstStructure* config) { gst_buffer_pool_config_set_cuda_stream(config, stream.get()); });
  const auto load = kernels::gpu_pattern(
      {static_cast<CUcontext>(gst_cuda_context_get_handle(upstream.context()))});

  // A slot comes back through its buffer, or through a memory that outlives that.
  for (const bool memory_last : {false, true}) {
    Ref<GstBuffer> buffer = upstream.acquire();
    GstMapInfo map;
    EXPECT(gst_buffer_map(buffer.get(), &map, GstMapFlags(GST_MAP_WRITE | GST_MAP_CUDA)));
    const int64_t began_ns = now_ns();
    load->work(200ms, gst_cuda_stream_get_handle(stream.get()));
    gst_buffer_unmap(buffer.get(), &map);
    Ref last(memory_last ? gst_buffer_get_memory(buffer.get(), 0) : nullptr);
    buffer = {};
    last = {};
    EXPECT(now_ns() - began_ns > 190 * GST_MSECOND);
  }
}

}  // namespace cudaring::test
