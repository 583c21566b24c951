// Real elements on either side. None may stall, and none may see a wrong pixel.
#include <atomic>

#include "elements/check.hpp"
#include "kernels/pattern/pattern.hpp"

namespace cudaring::test {
namespace {

const std::string pattern = "cudaringtestsrc num-buffers=100 ! " + video(Ring::small);

/// Runs the producer to its end, and gives the copies that it made.
int64_t copies_in(const Ring& ring, const std::string& producer_line) {
  const Pipeline consumer(ring.to_check());
  const Pipeline producer(producer_line);
  consumer.finish();
  producer.finish();
  EXPECT_EQ(consumer.stat("check", "frames"), 100);
  return producer.stat("sink", "copies");
}

size_t frames_through(const std::string& upstream, const std::string& downstream) {
  const Ring ring;
  const Pipeline consumer(ring.source() + " ! " + downstream + " ! appsink name=out sync=false");
  const Pipeline producer(upstream + " !" + ring.sink());
  size_t count = 0;
  while (consumer.try_pull()) ++count;
  return count;
}

GstCudaContext* cuda_context_in(const Ref<GstContext>& context) {
  const GValue* const value =
      gst_structure_get_value(gst_context_get_structure(context.get()), GST_CUDA_CONTEXT_TYPE);
  return GST_CUDA_CONTEXT(g_value_get_object(value));
}

GstCudaMemory* cuda_memory_in(GstBuffer* buffer) {
  EXPECT(gst_is_cuda_memory(gst_buffer_peek_memory(buffer, 0)));
  return GST_CUDA_MEMORY_CAST(gst_buffer_peek_memory(buffer, 0));
}

std::string bytes_of(const Ref<GstSample>& sample) {
  std::string pixels(gst_buffer_get_size(buffer_in(sample)), 0);
  gst_buffer_extract(buffer_in(sample), 0, pixels.data(), pixels.size());
  return pixels;
}

/// A frame's rows, without the padding between them.
std::string rows_of(const Ref<GstSample>& sample) {
  GstVideoInfo info;
  EXPECT(gst_video_info_from_caps(&info, gst_sample_get_caps(sample.get())));
  GstVideoFrame frame;
  EXPECT(gst_video_frame_map(&frame, &info, buffer_in(sample), GST_MAP_READ));
  const Layout layout = make_layout(info.finfo->name, info.width, info.height, Memory::host);
  std::string rows;
  for (size_t i = 0; i < layout.planes.size(); ++i) {
    for (size_t row = 0; row < layout.planes[i].rows; ++row) {
      rows.append(static_cast<char*>(frame.data[i]) + (row * frame.info.stride[i]),
                  layout.planes[i].row_bytes);
    }
  }
  gst_video_frame_unmap(&frame);
  return rows;
}

}  // namespace

ELEMENT_TEST(a_queue_upstream_costs_no_copy) {
  const Ring ring;
  EXPECT_EQ(
      copies_in(ring, pattern + " ! queue max-size-buffers=60 max-size-time=0 !" + ring.sink()), 0);
}

ELEMENT_TEST(a_tee_upstream_costs_one_counted_copy) {
  const Ring ring;
  EXPECT_EQ(
      copies_in(ring, pattern + " ! tee name=t ! queue ! fakesink t. ! queue !" + ring.sink()),
      100);
}

ELEMENT_TEST(a_ring_can_feed_another) {
  const Ring first;
  const Ring second;
  const Pipeline producer(pattern + " !" + first.sink());
  EXPECT_EQ(copies_in(second, first.source() + " !" + second.sink()), 100);
}

ELEMENT_TEST(imagefreeze_publishes_one_frame_many_times) {
  const Ring ring;
  const Pipeline consumer(ring.to_app());
  const Pipeline producer("cudaringtestsrc num-buffers=1 ! " + video(Ring::small) +
                          " ! imagefreeze num-buffers=30 !" + ring.sink());
  const auto samples = consumer.pull_all();
  EXPECT_EQ(samples.size(), 30);
  for (const Ref<GstSample>& sample : samples) {
    const Ref copy(gst_buffer_copy(buffer_in(sample)));
    copy->offset = 0;  // imagefreeze has numbered them anew.
    EXPECT(has_pattern(
        Ref(gst_sample_new(copy.get(), gst_sample_get_caps(sample.get()), nullptr, nullptr))));
  }
}

ELEMENT_TEST(decodebin3_feeds_the_sink) {
  const char* const clip = g_getenv("CUDARING_TEST_CLIP");
  EXPECT_EQ(frames_through(std::string("filesrc location=") + clip + " ! decodebin3", "identity"),
            120);
}

ELEMENT_TEST(a_queue_downstream_can_hold_sixty_frames) {
  const Ring ring;
  const Pipeline consumer(ring.source() +
                          " ! queue min-threshold-buffers=60 max-size-time=0 ! cudaringtestsink "
                          "name=check silent=true");
  const Pipeline producer(pattern + " !" + ring.sink());
  consumer.finish();
  EXPECT_EQ(consumer.stat("check", "frames"), 100);
}

ELEMENT_TEST(an_encoder_with_look_ahead_gets_every_frame) {
  EXPECT_EQ(frames_through(pattern, "x264enc rc-lookahead=40"), 100);
}

ELEMENT_TEST(a_compositor_runs_on_four_rings_of_which_one_starts_late) {
  const std::string upload = on_gpu() ? " ! cudaupload ! " + cuda_video : "";
  const auto picture = [&](int index) {
    const char* const names[] = {"smpte75", "checkers-4", "gradient", "circular"};
    return " videotestsrc is-live=true pattern=" + std::string(names[index]) + " ! video/x-raw," +
           Ring::small + upload + " !";
  };
  const std::string mixer = std::string(on_gpu() ? "cudacompositor" : "compositor") +
                            " name=mix sink_1::xpos=64 sink_2::xpos=128 sink_3::xpos=192 ! " +
                            video("format=NV12,width=256,height=48") +
                            " ! appsink name=out sync=false max-buffers=1 drop=true";
  const Ring rings[4];
  std::string through_rings = mixer;
  std::string direct = mixer;
  std::vector<std::unique_ptr<Pipeline>> producers;
  for (int i = 0; i < 4; ++i) {
    const std::string pad = " mix.sink_" + std::to_string(i);
    through_rings += " cudaringsrc connection-timeout=0 name=source" + std::to_string(i) +
                     " address=" + rings[i].address + " !" + pad;
    direct += picture(i) + pad;
    if (i < 3) producers.push_back(std::make_unique<Pipeline>(picture(i) + rings[i].sink()));
  }
  const Pipeline consumer(through_rings);
  const auto keeps_up = [&](const char* source) {
    return eventually([&] { return consumer.pull() && consumer.stat(source, "delivered") > 15; });
  };
  EXPECT(keeps_up("source0") && keeps_up("source1") && keeps_up("source2"));

  const Pipeline reference(direct);
  const auto agrees = [&] { return rows_of(consumer.pull()) == rows_of(reference.pull()); };
  for (int i = 0; i < 10; ++i) (void)reference.pull();  // Until each of its inputs has begun.
  EXPECT(!agrees());
  const Pipeline late(picture(3) + rings[3].sink());
  EXPECT(keeps_up("source3"));
  EXPECT(eventually(agrees));
}

ELEMENT_TEST(uridecodebin_and_playbin3_play_a_ring) {
  const Ring ring;
  const std::string uri = " uri=cudaring://" + ring.address + "?delivery=lossless";
  const std::string sink = "cudaringtestsink name=check silent=true";
  const Pipeline decodebin("uridecodebin" + uri + " ! " + sink);
  const Pipeline playbin("playbin3 flags=video+native-video video-sink=\"" + sink + "\"" + uri);
  const Pipeline producer(ring.from_pattern("num-buffers=20", "wait-for-consumers=2"));
  for (const Pipeline* const consumer : {&decodebin, &playbin}) {
    consumer->finish();
    EXPECT_EQ(consumer->stat("check", "frames"), 20);
  }
}

/// `after_upload` is the rest of the producer's line, up to its sink.
void expect_written_in_place(const std::string& after_upload) {
  const std::string upstream =
      "videotestsrc num-buffers=10 pattern=ball ! video/x-raw,format=NV12,width=322,height=242 ! "
      "cudaupload ! " +
      after_upload;
  const std::string download = " ! cudadownload ! video/x-raw ! appsink name=out sync=false";
  const Ring ring;
  const Pipeline consumer(ring.source() + download);
  const Pipeline producer(upstream + " !" + ring.sink());
  const Pipeline reference(upstream + download);
  const auto expected = reference.pull_all();
  EXPECT_EQ(expected.size(), 10);
  for (const Ref<GstSample>& sample : expected) EXPECT(rows_of(consumer.pull()) == rows_of(sample));
  fail_unless(producer.stat("sink", "copies") == 0, "%s", producer.stats_text("sink").c_str());
}

ELEMENT_TEST(gpu_cudaupload_and_cudaconvert_write_in_place) {
  expect_written_in_place(cuda_video);
  expect_written_in_place("cudaconvert ! " + cuda_video + ",format=RGBA");
}

ELEMENT_TEST(gpu_cudacompositor_writes_in_place) {
  expect_written_in_place("cudacompositor ! " + cuda_video + ",format=RGBA");
}

ELEMENT_TEST(gpu_nvjpegenc_encodes_the_shared_frames) {
  const std::string frames = "cudaringtestsrc num-buffers=10 ! " +
                             video("format=I420,width=320,height=240,framerate=30/1");
  const Ring ring;
  const Pipeline consumer(ring.source() + " ! nvjpegenc ! appsink name=out sync=false");
  const Pipeline producer(frames + " !" + ring.sink());
  const Pipeline reference(frames + " ! nvjpegenc ! appsink name=out sync=false");
  for (int i = 0; i < 10; ++i) EXPECT(bytes_of(consumer.pull()) == bytes_of(reference.pull()));
  EXPECT_EQ(consumer.stat("source", "copied"), 0);
}

ELEMENT_TEST(gpu_an_applications_own_context_is_honoured) {
  const Ring ring;
  const Ref<GstContext> context = application_context();
  const Pipeline consumer(ring.to_app(), GST_STATE_NULL);
  const Pipeline producer(ring.from_pattern("num-buffers=1"), GST_STATE_NULL);
  std::atomic<GstCudaContext*> written_in = nullptr;
  watch(producer["sink"], "sink", GST_PAD_PROBE_TYPE_BUFFER, [&](GstPadProbeInfo* info) {
    written_in = cuda_memory_in(GST_PAD_PROBE_INFO_BUFFER(info))->context;
  });

  // One is told ahead, and the other when it asks.
  gst_element_set_context(producer.get(), context.get());
  const auto answer = [](GstBus*, GstMessage* message, gpointer given) {
    if (message->type == GST_MESSAGE_NEED_CONTEXT) {
      gst_element_set_context(GST_ELEMENT(message->src), static_cast<GstContext*>(given));
    }
    return GST_BUS_PASS;
  };
  gst_bus_set_sync_handler(GST_ELEMENT_BUS(consumer.get()), answer, context.get(), nullptr);
  producer.set_state(GST_STATE_PLAYING);
  consumer.set_state(GST_STATE_PLAYING);
  EXPECT(cuda_memory_in(buffer_in(consumer.pull()))->context == cuda_context_in(context));
  EXPECT(written_in == cuda_context_in(context));
}

ELEMENT_TEST(gpu_frames_of_another_context_cost_one_counted_copy) {
  const Ring ring;
  const Pipeline consumer(ring.to_check());
  const Pipeline other("cudaringtestsrc num-buffers=20 work=6000 ! " + video(Ring::small) +
                       " ! appsink name=out sync=false");
  const Pipeline producer("appsrc name=in format=time caps=\"" + video(Ring::small) + "\" !" +
                          ring.sink());
  while (const Ref<GstSample> sample = other.try_pull())
    producer.push(Ref<GstBuffer>::share(buffer_in(sample)));
  producer.end();
  consumer.finish();
  EXPECT(producer.stats_text("sink").find("other-context=(guint64)20") != std::string::npos);
}

ELEMENT_TEST(gpu_a_slot_that_was_written_through_a_cpu_map_is_uploaded) {
  const Ring ring;
  const Pipeline consumer(ring.to_app());
  const Pipeline producer(ring.from_pattern("num-buffers=10"), GST_STATE_NULL);
  watch(producer["sink"], "sink", GST_PAD_PROBE_TYPE_BUFFER, [](GstPadProbeInfo* info) {
    GstBuffer* const buffer = GST_PAD_PROBE_INFO_BUFFER(info);
    GstMapInfo map;
    EXPECT(gst_buffer_map(buffer, &map, GST_MAP_WRITE));
    kernels::cpu_pattern()->fill(reinterpret_cast<std::byte*>(map.data),
                                 make_layout("NV12", 64, 48, Memory::cuda), buffer->offset += 1000,
                                 nullptr);
    gst_buffer_unmap(buffer, &map);
  });
  producer.set_state(GST_STATE_PLAYING);
  for (int i = 0; i < 10; ++i) EXPECT(has_pattern(consumer.pull()));
  EXPECT_EQ(producer.stat("sink", "copies"), 0);
}

ELEMENT_TEST(gpu_a_ring_in_host_memory_sits_between_cuda_elements) {
  const Ring ring;
  const Pipeline consumer(ring.source() + " ! " + cuda_video +
                          " ! cudaringtestsink name=check silent=true");
  const Pipeline producer(pattern + " !" + ring.sink("memory=host"));
  consumer.finish();
  EXPECT_EQ(consumer.stat("check", "frames"), 100);
  EXPECT_EQ(producer.stat("sink", "copies"), 100);
}

ELEMENT_TEST(gpu_render_returns_while_the_frames_work_is_pending) {
  const Ring ring;
  const Pipeline consumer(ring.to_check("buffer-size=30"));
  const Pipeline producer(ring.from_pattern("name=in is-live=true num-buffers=40 work=6000"),
                          GST_STATE_NULL);
  // Straight after each render call, see how much longer the frame's work takes.
  static std::atomic<int> pending;
  GstBaseSinkClass* const klass = GST_BASE_SINK_GET_CLASS(producer["sink"]);
  static const auto render = klass->render;
  klass->render = [](GstBaseSink* sink, GstBuffer* buffer) {
    const GstFlowReturn flow = render(sink, buffer);
    GstCudaMemory* const memory = cuda_memory_in(buffer);
    const int64_t returned = now_ns();
    gst_cuda_memory_sync(memory);
    pending += now_ns() - returned > 3 * GST_MSECOND;
    return flow;
  };
  producer.set_state(GST_STATE_PLAYING);
  consumer.finish();
  g_print("%d of 40 frames had over 3 ms of their work left when render returned\n",
          pending.load());
  EXPECT(pending >= 30);  // A frame's first steps, such as importing its slot, can take that long.
}

ELEMENT_TEST(gpu_cudaconvert_behind_a_busy_stream_never_sees_its_input_overwritten) {
  const std::string frames = "cudaringtestsrc num-buffers=60 ! " +
                             video("format=NV12,width=320,height=240,framerate=30/1");
  const std::string convert =
      " ! cudaconvert name=convert ! " + cuda_video + ",format=RGBA ! appsink name=out sync=false";
  const Ring ring;
  std::unique_ptr<kernels::Pattern> load;
  // It stays in the ring, so that a read which comes too late finds a later frame and no fault.
  const Pipeline consumer(
      ring.source("io-mode=import reconnect=always") + " ! identity drop-allocation=true" + convert,
      GST_STATE_NULL);
  // cudaconvert gets no say in the stream that the source uses, and has 6 ms of work ahead of each
  // conversion on its own.
  watch(consumer["convert"], "src", GST_PAD_PROBE_TYPE_BUFFER, [&](GstPadProbeInfo* info) {
    GstCudaMemory* const output = cuda_memory_in(GST_PAD_PROBE_INFO_BUFFER(info));
    if (!load) {
      load = kernels::gpu_pattern(
          {static_cast<CUcontext>(gst_cuda_context_get_handle(output->context)),
           std::make_shared<Ref<GstCudaContext>>(Ref<GstCudaContext>::share(output->context))});
    }
    load->work(6ms, gst_cuda_stream_get_handle(gst_cuda_memory_get_stream(output)));
  });
  consumer.set_state(GST_STATE_PLAYING);
  const Pipeline producer(frames + " !" + ring.sink());
  std::vector<Ref<GstSample>> got(60);
  for (Ref<GstSample>& sample : got) sample = consumer.pull();

  const Pipeline reference(frames + convert);
  const auto expected = reference.pull_all();
  for (size_t i = 0; i < got.size(); ++i)
    fail_unless(rows_of(got[i]) == rows_of(expected[i]), "Frame %zu was overwritten", i);
}

}  // namespace cudaring::test
