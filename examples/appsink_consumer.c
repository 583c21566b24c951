/* Reads a ring through appsink, and carries on when its producer dies or restarts.
 *
 *   cc appsink_consumer.c $(pkg-config --cflags --libs gstreamer-app-1.0) -o appsink_consumer
 *   ./appsink_consumer /tmp/camera
 */
#include <gst/app/gstappsink.h>

static GstFlowReturn on_sample(GstAppSink* sink, gpointer data G_GNUC_UNUSED) {
  g_autoptr(GstSample) sample = gst_app_sink_pull_sample(sink);
  if (!sample) return GST_FLOW_FLUSHING;

  /* This is the producer's memory. Map it with GST_MAP_CUDA to stay on the GPU; reading it from
   * the CPU, as here, downloads it. */
  GstBuffer* buffer = gst_sample_get_buffer(sample);
  guint8 first = 0;
  if (gst_buffer_extract(buffer, 0, &first, 1) != 1) return GST_FLOW_ERROR;
  g_print("frame at %" GST_TIME_FORMAT ": first byte %d\n", GST_TIME_ARGS(GST_BUFFER_PTS(buffer)),
          first);
  return GST_FLOW_OK;
}

/* Only an error ends it. The loss of a producer is a message, and the pipeline keeps playing. */
static void follow_bus(GstBus* bus) {
  while (TRUE) {
    g_autoptr(GstMessage) message = gst_bus_timed_pop(bus, GST_CLOCK_TIME_NONE);
    if (gst_message_has_name(message, "cudaring-connected")) g_print("connected\n");
    if (gst_message_has_name(message, "cudaring-disconnected")) g_print("waiting for a producer\n");
    if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR) {
      g_autoptr(GError) error = NULL;
      gst_message_parse_error(message, &error, NULL);
      g_printerr("%s\n", error->message);
      return;
    }
  }
}

int main(int argc, char** argv) {
  gst_init(&argc, &argv);
  if (argc != 2) {
    g_printerr("Usage: appsink_consumer ADDRESS\n");
    return 2;
  }
  g_autoptr(GError) error = NULL;
  g_autoptr(GstElement) pipeline = gst_parse_launch(
      "cudaringsrc name=source reconnect=always connection-timeout=0 ! "
      "appsink name=sink emit-signals=true sync=false enable-last-sample=false",
      &error);
  if (error) {
    g_printerr("%s\n", error->message);
    return 1;
  }
  g_autoptr(GstElement) source = gst_bin_get_by_name(GST_BIN(pipeline), "source");
  g_autoptr(GstElement) sink = gst_bin_get_by_name(GST_BIN(pipeline), "sink");
  g_autoptr(GstBus) bus = gst_element_get_bus(pipeline);
  g_object_set(source, "address", argv[1], NULL);
  g_signal_connect(sink, "new-sample", G_CALLBACK(on_sample), NULL);

  gst_element_set_state(pipeline, GST_STATE_PLAYING);
  follow_bus(bus);
  gst_element_set_state(pipeline, GST_STATE_NULL);
  return 1;
}
