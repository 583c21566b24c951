#include "gst/elements.hpp"
#include "gst/gobject/errors.hpp"
#include "gst/metadata/metas.hpp"
#include "gst/names/names.hpp"

namespace cudaring::gst {

void initialize() {
  GST_DEBUG_CATEGORY_INIT(cudaring_debug, "cudaring", 0, "cudaring's frames, copies and errors");
  register_metas();
}

namespace {

gboolean init_plugin(GstPlugin* plugin) noexcept try {
  initialize();
  // The source needs a rank to be chosen for its URIs.
  return gst_element_register(plugin, "cudaringsink", GST_RANK_NONE, sink_type()) &&
         gst_element_register(plugin, "cudaringsrc", GST_RANK_PRIMARY, source_type()) &&
         gst_element_register(plugin, "cudaringpacketsink", GST_RANK_NONE, packet_sink_type()) &&
         gst_element_register(plugin, "cudaringpacketsrc", GST_RANK_NONE, packet_source_type()) &&
         gst_element_register(plugin, "cudaringcamera", GST_RANK_NONE, camera_type()) &&
         gst_element_register(plugin, "cudaringregions", GST_RANK_NONE, regions_type()) &&
         gst_element_register(plugin, "cudaringoverlay", GST_RANK_NONE, overlay_type()) &&
         gst_device_provider_register(plugin, "cudaringdeviceprovider", GST_RANK_SECONDARY,
                                      device_provider_type()) &&
         gst_element_register(plugin, "cudaringtestsrc", GST_RANK_NONE, test_source_type()) &&
         gst_element_register(plugin, "cudaringtestsink", GST_RANK_NONE, test_sink_type()) &&
         register_shared_names(plugin);
} catch (const std::exception& error) {
  GST_CAT_ERROR(cudaring_debug, "%s", error.what());
  return FALSE;
}

}  // namespace
}  // namespace cudaring::gst

#define PACKAGE "cudaring"
GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, cudaring,
                  "Shares CUDA video frames between processes", cudaring::gst::init_plugin,
                  CUDARING_VERSION, "MIT/X11", PACKAGE, "Unknown package origin")
