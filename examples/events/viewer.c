/* A GStreamer consumer that reads each frame's regions as analytics metas.
 *
 *   viewer ADDRESS */
#include <gst/analytics/analytics.h>
#include <gst/app/app.h>

static void print_detections(GstBuffer* buffer) {
  GstAnalyticsRelationMeta* const meta = gst_buffer_get_analytics_relation_meta(buffer);
  guint64 frame = 0;
  gst_structure_get_uint64(gst_buffer_get_custom_meta(buffer, "CudaRingOriginMeta")->structure,
                           "sequence", &frame);

  GstAnalyticsODMtd detection;
  for (gpointer state = NULL;
       meta && gst_analytics_relation_meta_iterate(
                   meta, &state, gst_analytics_od_mtd_get_mtd_type(), &detection);) {
    gint x, y, width, height;
    gst_analytics_od_mtd_get_location(&detection, &x, &y, &width, &height, NULL);
    g_print("viewer: frame %" G_GUINT64_FORMAT " has %s at %d,%d, %dx%d\n", frame,
            g_quark_to_string(gst_analytics_od_mtd_get_obj_type(&detection)), x, y, width, height);
  }
}

int main(int argc, char** argv) {
  gst_init(&argc, &argv);
  if (argc != 2) {
    g_printerr("Usage: viewer ADDRESS\n");
    return 2;
  }
  g_autoptr(GError) error = NULL;
  g_autoptr(GstElement) pipeline = gst_parse_launch(
      "cudaringsrc name=source connection-timeout=0 ! appsink name=sink sync=false", &error);
  if (error) {
    g_printerr("%s\n", error->message);
    return 1;
  }
  g_autoptr(GstElement) source = gst_bin_get_by_name(GST_BIN(pipeline), "source");
  g_autoptr(GstElement) sink = gst_bin_get_by_name(GST_BIN(pipeline), "sink");
  g_object_set(source, "address", argv[1], NULL);
  gst_element_set_state(pipeline, GST_STATE_PLAYING);

  for (GstSample* sample = NULL; (sample = gst_app_sink_pull_sample(GST_APP_SINK(sink)));) {
    print_detections(gst_sample_get_buffer(sample));
    gst_sample_unref(sample);
  }
  g_autoptr(GstMessage) failure =
      gst_bus_pop_filtered(GST_ELEMENT_BUS(pipeline), GST_MESSAGE_ERROR);
  if (failure) gst_message_parse_error(failure, &error, NULL);
  if (error) g_printerr("%s\n", error->message);
  gst_element_set_state(pipeline, GST_STATE_NULL);
  return error ? 1 : 0;
}
