#include "gst/names/names.hpp"

#include <array>
#include <mutex>

#include "gst/elements.hpp"
#include "gst/gobject/ref.hpp"
#include "gst/names/nvcodec_detection.hpp"

namespace cudaring::gst {
namespace {

struct SharedName {
  const char* name;
  GType type;
};

/// The shared names, each with a subtype of its own, since a GType remembers only one factory.
const std::array<SharedName, 2>& shared_names() {
  const auto derive = [](GType parent, const char* name) {
    GTypeQuery sizes;
    g_type_query(parent, &sizes);
    return g_type_register_static_simple(parent, name, sizes.class_size, nullptr,
                                         sizes.instance_size, nullptr, GTypeFlags{});
  };
  static const std::array<SharedName, 2> names{
      {{"cudaipcsink", derive(sink_type(), "GstCudaRingIpcSink")},
       {"cudaipcsrc", derive(source_type(), "GstCudaRingIpcSrc")}}};
  return names;
}

Ref<GstPluginFeature> feature_named(const char* name) {
  return Ref(gst_registry_lookup_feature(gst_registry_get(), name));
}

bool is_from(const Ref<GstPluginFeature>& feature, const char* plugin) {
  return feature && g_strcmp0(gst_plugin_feature_get_plugin_name(feature.get()), plugin) == 0;
}

// Deciding at scan time.

/// Whether this scan has already found nvcodec, even in a folder that no environment variable
/// names. A plugin is flagged as cached until the scan has seen it.
bool has_live_nvcodec(const Ref<GstPluginFeature>& present) {
  const Ref owner(is_from(present, "nvcodec") ? gst_plugin_feature_get_plugin(present.get())
                                              : nullptr);
  return owner && !GST_OBJECT_FLAG_IS_SET(owner.get(), GST_PLUGIN_FLAG_CACHED);
}

bool should_register(GstPlugin* plugin) {
  const Ref<GstPluginFeature> present = feature_named("cudaipcsink");
  // The plugin is being loaded for use, and not scanned, so the earlier scan's decision stands.
  if (gst_plugin_get_cache_data(plugin)) return is_from(present, "cudaring");

  gst_plugin_set_cache_data(plugin, gst_structure_new_empty("scanned"));
  return !has_live_nvcodec(present) && !nvcodec_will_offer_elements();
}

// Taking the names, for one process.

/// Makes nvcodec's registry entry depend on GST_TRACERS. If this process writes the registry's
/// cache, nvcodec's two names are missing from it, so a process with other tracers has to rescan.
void tie_to_tracers(GstRegistry* /*registry*/, GstPlugin* plugin, gpointer /*data*/) {
  if (g_strcmp0(gst_plugin_get_name(plugin), "nvcodec") != 0) return;
  gst_plugin_add_dependency_simple(plugin, "GST_TRACERS", nullptr, nullptr,
                                   GST_PLUGIN_DEPENDENCY_FLAG_NONE);
}

void take_names() {
  if (const Ref nvcodec(gst_registry_find_plugin(gst_registry_get(), "nvcodec")); nvcodec) {
    tie_to_tracers(gst_registry_get(), nvcodec.get(), nullptr);
  }
  g_signal_connect(gst_registry_get(), "plugin-added", G_CALLBACK(tie_to_tracers), nullptr);

  static std::array<GstPluginFeature*, 2> ours;  // Never freed, as in the registry.
  for (size_t i = 0; i < ours.size(); ++i) {
    const auto [name, type] = shared_names()[i];
    // Registered with no plugin, so that the registry's cache never gives the names to cudaring.
    if (!is_from(feature_named(name), "cudaring"))
      gst_element_register(nullptr, name, GST_RANK_NONE, type);
    ours[i] = feature_named(name).release();
    GST_OBJECT_FLAG_SET(ours[i], GST_OBJECT_FLAG_MAY_BE_LEAKED);
  }
  // Loading nvcodec, for any of its elements, registers its names again.
  const auto take_back = +[](GstRegistry* registry, GstPluginFeature* added, gpointer /*data*/) {
    for (GstPluginFeature* const feature : ours) {
      if (added != feature && g_str_equal(GST_OBJECT_NAME(added), GST_OBJECT_NAME(feature))) {
        gst_registry_add_feature(registry, feature);
      }
    }
  };
  g_signal_connect(gst_registry_get(), "feature-added", G_CALLBACK(take_back), nullptr);
}

GType tracer_type() {
  // The tracer hooks nothing. It exists because GStreamer instantiates the tracers in GST_TRACERS
  // at start-up, which is the moment to take the names.
  const auto init_instance = [](GTypeInstance* /*tracer*/, gpointer /*klass*/) noexcept {
    static std::once_flag once;
    std::call_once(once, take_names);
  };
  static const GType type =
      g_type_register_static_simple(GST_TYPE_TRACER, "GstCudaRingTracer", sizeof(GstTracerClass),
                                    nullptr, sizeof(GstTracer), init_instance, GTypeFlags{});
  return type;
}

}  // namespace

bool register_shared_names(GstPlugin* plugin) {
  depend_on_nvcodec(plugin);
  if (should_register(plugin)) {
    for (const auto& [name, type] : shared_names()) {
      if (!gst_element_register(plugin, name, GST_RANK_NONE, type)) return false;
    }
  }
  return gst_tracer_register(plugin, "cudaring", tracer_type());
}

}  // namespace cudaring::gst
