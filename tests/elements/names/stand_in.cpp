// Stands in for GStreamer's nvcodec plugin, where there is no GPU for the real one. Like that, it
// registers no element without its driver, which here is a variable.
#include <gst/gst.h>

namespace {

gboolean init_plugin(GstPlugin* plugin) {
  if (!g_getenv("STAND_IN_HAS_DRIVER")) return TRUE;
  const auto add = [&](const char* name, const char* type_name) {
    const auto describe = [](gpointer klass, gpointer /*data*/) {
      gst_element_class_set_static_metadata(GST_ELEMENT_CLASS(klass), "Stand-in", "Generic",
                                            "Does nothing", "Tests");
    };
    const GType type =
        g_type_register_static_simple(GST_TYPE_ELEMENT, type_name, sizeof(GstElementClass),
                                      describe, sizeof(GstElement), nullptr, GTypeFlags{});
    return gst_element_register(plugin, name, GST_RANK_NONE, type);
  };
  return add("cudaupload", "GstCudaUpload") && add("cudaipcsink", "GstCudaIpcSink") &&
         add("cudaipcsrc", "GstCudaIpcSrc");
}

}  // namespace

#define PACKAGE "stand-in"
GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, nvcodec, "Stand-in", init_plugin, "1",
                  "MIT/X11", PACKAGE, PACKAGE)
