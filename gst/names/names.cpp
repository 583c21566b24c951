#include "gst/names/names.hpp"

#include <dlfcn.h>

#include <array>
#include <filesystem>
#include <mutex>
#include <string>
#include <vector>

#include "gst/common/ref.hpp"
#include "gst/elements.hpp"

namespace cudaring::gst {
namespace {

namespace fs = std::filesystem;

constexpr const char* nvcodec_file = "libgstnvcodec.so";

struct SharedName {
  const char* name;
  GType type;
};

/// Types of their own, since a type remembers one factory.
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

std::vector<std::string> default_plugin_folders() {
  std::vector<std::string> folders{fs::path(g_get_user_data_dir()) / "gstreamer-1.0" / "plugins"};
  Dl_info core{};
  if (dladdr(reinterpret_cast<void*>(gst_version), &core) != 0) {
    folders.push_back(fs::path(core.dli_fname).parent_path() / "gstreamer-1.0");
  }
  return folders;
}

/// The folders in that variable, if it is set in either spelling.
bool add_folders(const std::string& variable, std::vector<std::string>& folders) {
  const char* value = g_getenv((variable + "_1_0").c_str());
  if (!value) value = g_getenv(variable.c_str());
  if (!value) return false;
  g_auto(GStrv) parts = g_strsplit(value, ":", -1);
  folders.insert(folders.end(), parts, parts + g_strv_length(parts));
  return true;
}

bool nvcodec_is_installed() {
  std::vector<std::string> folders;
  if (!add_folders("GST_PLUGIN_SYSTEM_PATH", folders)) folders = default_plugin_folders();
  add_folders("GST_PLUGIN_PATH", folders);
  for (const std::string& folder : folders) {
    constexpr auto options = fs::directory_options::follow_directory_symlink |
                             fs::directory_options::skip_permission_denied;
    std::error_code error;
    for (fs::recursive_directory_iterator file(folder, options, error), end; !error && file != end;
         file.increment(error)) {
      if (file->path().filename() == nvcodec_file) return true;
      if (file.depth() >= 10) file.disable_recursion_pending();  // As deep as GStreamer looks.
    }
  }
  return false;
}

/// Has GStreamer scan this plugin again when nvcodec or the driver comes or goes.
void declare_dependencies(GstPlugin* plugin) {
  std::string folders;
  for (const std::string& folder : default_plugin_folders()) {
    folders += (folders.empty() ? "" : ":") + folder;
  }
  gst_plugin_add_dependency_simple(
      plugin,
      "GST_PLUGIN_PATH:GST_PLUGIN_PATH_1_0:GST_PLUGIN_SYSTEM_PATH:GST_PLUGIN_SYSTEM_PATH_1_0",
      folders.c_str(), nvcodec_file, GST_PLUGIN_DEPENDENCY_FLAG_RECURSE);
  gst_plugin_add_dependency_simple(
      plugin, "LD_LIBRARY_PATH",
      "/usr/lib:/usr/lib64:/usr/lib/x86_64-linux-gnu:/usr/lib/aarch64-linux-gnu:/usr/lib/wsl/lib",
      "libcuda.so.1:libnvcuvid.so.1:libnvidia-encode.so.1", GST_PLUGIN_DEPENDENCY_FLAG_NONE);
}

/// For one in a folder that no variable names. The registry may still list one that was removed.
bool has_live_nvcodec(const Ref<GstPluginFeature>& present) {
  const Ref owner(is_from(present, "nvcodec") ? gst_plugin_feature_get_plugin(present.get())
                                              : nullptr);
  const char* const file = owner ? gst_plugin_get_filename(owner.get()) : nullptr;
  return file && g_file_test(file, G_FILE_TEST_EXISTS);
}

bool should_register(GstPlugin* plugin) {
  const Ref<GstPluginFeature> present = feature_named("cudaipcsink");
  // Loaded for use, after an earlier scan: what the registry has stands.
  if (gst_plugin_get_cache_data(plugin)) return is_from(present, "cudaring");

  // Scanned, perhaps in a helper process whose registry is empty. So the files have to tell.
  gst_plugin_set_cache_data(plugin, gst_structure_new_empty("scanned"));
  return !has_live_nvcodec(present) && !(nvcodec_is_installed() && nvcodec_can_run());
}

// Taking the names, for one process.

void take_names() {
  static std::array<GstPluginFeature*, 2> ours;  // Kept for good, as the registry would.
  for (size_t i = 0; i < ours.size(); ++i) {
    const auto [name, type] = shared_names()[i];
    // With no plugin, so that the registry's cache does not come to say that they are ours.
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
  // It hooks nothing. GStreamer makes the tracers in GST_TRACERS as it starts, and that is the use.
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
  declare_dependencies(plugin);
  if (should_register(plugin)) {
    for (const auto& [name, type] : shared_names()) {
      if (!gst_element_register(plugin, name, GST_RANK_NONE, type)) return false;
    }
  }
  return gst_tracer_register(plugin, "cudaring", tracer_type());
}

}  // namespace cudaring::gst
