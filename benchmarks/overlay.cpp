// cudaringoverlay on 1080p NV12 frames with 20 labelled boxes, whose places, confidences and track
// ids change with each frame.
//
//   overlay cuda|host
//
// It prints medians in microseconds: `element` is from a frame's push until it is drawn, and `copy`
// is a plain copy of the frame. On a GPU, `copy` and `kernel` are the GPU's own time for each frame
// of a burst, and `waited` is how many bursts made the host wait for the GPU.
#include <gst/analytics/analytics.h>
#include <gst/cuda/gstcuda.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <vector>

#include "cuda/handles.hpp"
#include "gst/gobject/factories.hpp"
#include "kernels/pattern/pattern.hpp"

namespace {

using namespace cudaring;
using gst::Ref;

constexpr size_t frame_bytes = size_t{1920} * 1080 * 3 / 2;
constexpr int burst = 50;

/// The frame, with both kinds of meta as cudaringregions adds them.
Ref<GstBuffer> with_boxes(GstBuffer* frame, int number) {
  constexpr const char* labels[] = {"person", "car", "bicycle", "traffic light"};
  Ref buffer(gst_buffer_copy(frame));
  GstAnalyticsRelationMeta* const analytics = gst_buffer_add_analytics_relation_meta(buffer.get());
  for (int i = 0; i < 20; ++i) {
    const GQuark label = g_quark_from_static_string(labels[i % 4]);
    const int x = 20 + (i % 5 * 360) + number;
    const int y = 40 + (i / 5 * 260);
    const float confidence = 0.5F + (static_cast<float>((number + i) % 50) / 100);
    const guint64 track_id = 100 + number + i;
    gst_video_region_of_interest_meta_add_param(
        gst_buffer_add_video_region_of_interest_meta_id(buffer.get(), label, x, y, 240, 200),
        gst_structure_new("detection", "confidence", G_TYPE_DOUBLE, confidence, "track_id",
                          G_TYPE_UINT64, track_id, nullptr));
    GstAnalyticsMtd box;
    GstAnalyticsMtd track;
    gst_analytics_relation_meta_add_od_mtd(analytics, label, x, y, 240, 200, confidence, &box);
    gst_analytics_relation_meta_add_tracking_mtd(analytics, track_id, 0, &track);
    gst_analytics_relation_meta_set_relation(analytics, GST_ANALYTICS_REL_TYPE_RELATE_TO, box.id,
                                             track.id);
  }
  return buffer;
}

/// `trial(number)` gives nanoseconds.
void print_median(const char* name, int count, auto trial) {
  std::vector<int64_t> times_ns(count);
  for (int i = 0; i < count; ++i) times_ns[i] = trial(i);
  std::ranges::sort(times_ns);
  std::printf("%s %.2f\n", name, static_cast<double>(times_ns[count / 2]) / 1e3);
}

void print_wall_time(const char* name, auto job) {
  print_median(name, 4 * burst, [&](int number) {
    const int64_t start_ns = now_ns();
    job(number);
    return now_ns() - start_ns;
  });
}

void measure_on_gpu(GstCudaMemory* memory, const void* from, void* to, auto push) {
  const Context context{static_cast<CUcontext>(gst_cuda_context_get_handle(memory->context))};
  Stream stream = gst_cuda_stream_get_handle(gst_cuda_memory_get_stream(memory));
  const cuda::Scope scope(context);
  print_wall_time("element", [&](int number) {
    push(number);
    CUDA_CALL(cuStreamSynchronize, stream);
  });

  // The stream is held up while a burst is enqueued, so that the host's pace does not count.
  const auto gate = kernels::gpu_pattern(context);
  const cuda::OwnedEvent start = cuda::make_event(context);
  int waited = 0;
  const auto print_gpu_time = [&](const char* name, auto job) {
    print_median(name, 9, [&](int) {
      gate->work(std::chrono::milliseconds(40), stream);
      CUDA_CALL(cuEventRecord, start.get(), stream);
      for (int number = 0; number < burst; ++number) job(number);
      if (cuda::has_happened(start)) ++waited;
      CUDA_CALL(cuEventSynchronize, start.get());
      const int64_t start_ns = now_ns();
      CUDA_CALL(cuStreamSynchronize, stream);
      return (now_ns() - start_ns) / burst;
    });
  };
  print_gpu_time("copy", [&](int) {
    CUDA_CALL(cuMemcpyAsync, cuda::address(to), cuda::address(from), frame_bytes, stream);
  });
  waited = 0;
  print_gpu_time("kernel", push);
  std::printf("waited %d\n", waited);
}

/// Runs on the streaming thread, in place of the first frame's push into `overlay`.
void measure(GstBuffer* frame, GstPad* overlay) {
  std::vector<Ref<GstBuffer>> frames(burst);
  for (int number = 0; number < burst; ++number) frames[number] = with_boxes(frame, number);
  const auto push = [&](int number) {
    if (gst_pad_chain(overlay, Ref(frames[number % burst]).release()) != GST_FLOW_OK)
      fail(ErrorCode::invalid_argument, "The overlay refused a frame");
  };

  GstMemory* const memory = gst_buffer_peek_memory(frame, 0);
  const int place = gst_is_cuda_memory(memory) ? GST_MAP_CUDA : 0;
  const Ref spare(gst_buffer_copy_deep(frame));
  GstMapInfo from;
  GstMapInfo to;
  gst_buffer_map(frame, &from, static_cast<GstMapFlags>(GST_MAP_READ | place));
  gst_buffer_map(spare.get(), &to, static_cast<GstMapFlags>(GST_MAP_WRITE | place));
  if (gst_is_cuda_memory(memory)) {
    measure_on_gpu(GST_CUDA_MEMORY_CAST(memory), from.data, to.data, push);
  } else {
    print_wall_time("element", push);
    print_wall_time("copy", [&](int) { std::memcpy(to.data, from.data, frame_bytes); });
  }
  gst_buffer_unmap(spare.get(), &to);
  gst_buffer_unmap(frame, &from);
}

}  // namespace

int main(int argc, char** argv) {
  gst_init(&argc, &argv);
  const bool on_gpu = argc > 1 && argv[1] == std::string_view("cuda");
  const std::string line = fmt::format(
      "cudaringtestsrc num-buffers=1 ! video/x-raw{},format=NV12,width=1920,"
      "height=1080 ! cudaringoverlay ! fakesink async=false enable-last-sample=false",
      on_gpu ? "(memory:CUDAMemory)" : "");
  const Ref pipeline(gst_parse_launch(line.c_str(), nullptr));
  const Ref overlay(gst_bin_get_by_name(GST_BIN(pipeline.get()), "cudaringoverlay0"));
  const Ref<GstPad> input = gst::pad_of(overlay, "sink");
  gst_pad_add_probe(
      Ref(gst_pad_get_peer(input.get())).get(), GST_PAD_PROBE_TYPE_BUFFER,
      [](GstPad*, GstPadProbeInfo* info, gpointer pad) noexcept {
        measure(GST_PAD_PROBE_INFO_BUFFER(info), static_cast<GstPad*>(pad));
        return GST_PAD_PROBE_OK;
      },
      input.get(), nullptr);
  gst_element_set_state(pipeline.get(), GST_STATE_PLAYING);
  const Ref end(
      gst_bus_timed_pop_filtered(GST_ELEMENT_BUS(pipeline.get()), GST_CLOCK_TIME_NONE,
                                 static_cast<GstMessageType>(GST_MESSAGE_EOS | GST_MESSAGE_ERROR)));
  gst_element_set_state(pipeline.get(), GST_STATE_NULL);
  if (end->type == GST_MESSAGE_EOS) return 0;
  gst_printerrln("%" GST_PTR_FORMAT, end.get());
  return 1;
}
