// Publishes its own kernel's output through appsrc, with no copy: the kernel writes straight into
// buffers from the pool that the sink proposes. With no GPU it paints on the CPU.
//
//   appsrc_producer /tmp/camera 300
#include <gst/app/gstappsrc.h>
#include <gst/cuda/gstcuda.h>
#include <gst/video/video.h>

#include <cstdlib>

#include "paint.hpp"

namespace {

constexpr int rate = 30;

/// The pool for frames in that memory, or null if the ring is in the other kind.
GstBufferPool* ask_for_pool(GstElement* source, const char* media_type, GstVideoInfo& info) {
  g_autoptr(GstCaps) caps = gst_caps_from_string(media_type);
  gst_caps_set_simple(caps, "format", G_TYPE_STRING, "RGBA", "width", G_TYPE_INT, 640, "height",
                      G_TYPE_INT, 360, "framerate", GST_TYPE_FRACTION, rate, 1, nullptr);
  g_autoptr(GstQuery) query = gst_query_new_allocation(caps, TRUE);
  g_autoptr(GstPad) pad = gst_element_get_static_pad(source, "src");
  if (!gst_pad_peer_query(pad, query) || gst_query_get_n_allocation_pools(query) == 0) {
    return nullptr;
  }
  GstBufferPool* pool = nullptr;
  gst_query_parse_nth_allocation_pool(query, 0, &pool, nullptr, nullptr, nullptr);
  gst_buffer_pool_set_active(pool, TRUE);
  gst_video_info_from_caps(&info, caps);
  gst_app_src_set_caps(GST_APP_SRC(source), caps);
  return pool;
}

bool paint(GstBuffer* buffer, const GstVideoInfo& info, int number) {
  GstMemory* memory = gst_buffer_peek_memory(buffer, 0);
  GstCudaMemory* cuda = gst_is_cuda_memory(memory) ? GST_CUDA_MEMORY_CAST(memory) : nullptr;
  const auto flags = static_cast<GstMapFlags>(GST_MAP_WRITE | (cuda ? GST_MAP_CUDA : 0));
  GstVideoFrame frame;
  if (!gst_video_frame_map(&frame, &info, buffer, flags)) return false;
  const Canvas canvas{static_cast<uint8_t*>(GST_VIDEO_FRAME_PLANE_DATA(&frame, 0)),
                      GST_VIDEO_FRAME_PLANE_STRIDE(&frame, 0), info.width, info.height};

  const char* problem = nullptr;
  if (cuda) {
    // On the memory's own stream there is no need to wait: the sink publishes behind the kernel.
    gst_cuda_context_push(cuda->context);
    problem =
        paint_on_gpu(canvas, number, gst_cuda_stream_get_handle(gst_cuda_memory_get_stream(cuda)));
    gst_cuda_context_pop(nullptr);
  } else {
    paint_on_cpu(canvas, number);
  }
  gst_video_frame_unmap(&frame);
  if (problem) g_printerr("The kernel failed: %s\n", problem);
  return !problem;
}

bool push_frames(GstElement* source, int count) {
  GstVideoInfo info;
  g_autoptr(GstBufferPool) pool = ask_for_pool(source, "video/x-raw(memory:CUDAMemory)", info);
  if (!pool) pool = ask_for_pool(source, "video/x-raw", info);
  if (!pool) return false;

  for (int number = 0; number < count; ++number) {
    g_autoptr(GstBuffer) buffer = nullptr;
    if (gst_buffer_pool_acquire_buffer(pool, &buffer, nullptr) != GST_FLOW_OK) return false;
    if (!paint(buffer, info, number)) return false;
    GST_BUFFER_PTS(buffer) = gst_util_uint64_scale_int(number, GST_SECOND, rate);
    GST_BUFFER_DURATION(buffer) = GST_SECOND / rate;
    if (gst_app_src_push_buffer(GST_APP_SRC(source), g_steal_pointer(&buffer)) != GST_FLOW_OK) {
      return false;
    }
  }
  return gst_app_src_end_of_stream(GST_APP_SRC(source)) == GST_FLOW_OK;
}

/// Ends the program, since a push would block for ever once the sink has stopped.
void exit_on_error(GstBus* /*bus*/, GstMessage* message, gpointer /*data*/) {
  GError* error = nullptr;
  gst_message_parse_error(message, &error, nullptr);
  g_printerr("%s\n", error->message);
  std::_Exit(1);
}

}  // namespace

int main(int argc, char** argv) {
  gst_init(&argc, &argv);
  guint64 count = 0;
  if (argc != 3 || !g_ascii_string_to_unsigned(argv[2], 10, 1, G_MAXINT, &count, nullptr)) {
    g_printerr("Usage: appsrc_producer ADDRESS FRAMES\n");
    return 2;
  }
  g_autoptr(GError) error = nullptr;
  g_autoptr(GstElement) pipeline = gst_parse_launch(
      "appsrc name=source format=time block=true max-buffers=2 max-bytes=0 ! "
      "cudaringsink name=sink wait-for-consumers=1",
      &error);
  if (error) {
    g_printerr("%s\n", error->message);
    return 1;
  }
  g_autoptr(GstElement) source = gst_bin_get_by_name(GST_BIN(pipeline), "source");
  g_autoptr(GstElement) sink = gst_bin_get_by_name(GST_BIN(pipeline), "sink");
  g_autoptr(GstBus) bus = gst_element_get_bus(pipeline);
  gst_bus_enable_sync_message_emission(bus);
  g_signal_connect(bus, "sync-message::error", G_CALLBACK(exit_on_error), nullptr);
  g_object_set(sink, "address", argv[1], nullptr);
  gst_element_set_state(pipeline, GST_STATE_PLAYING);

  const bool pushed = push_frames(source, static_cast<int>(count));
  if (pushed) {
    gst_message_unref(gst_bus_timed_pop_filtered(bus, GST_CLOCK_TIME_NONE, GST_MESSAGE_EOS));
    g_autoptr(GstStructure) stats = nullptr;
    g_object_get(sink, "ring-stats", &stats, nullptr);
    gst_print("%" GST_PTR_FORMAT "\n", stats);
  } else {
    g_printerr("The frames could not be painted and pushed\n");
  }
  gst_element_set_state(pipeline, GST_STATE_NULL);
  return pushed ? 0 : 1;
}
