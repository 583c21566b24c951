#include "gst/names/forecast.hpp"

#include <dlfcn.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <filesystem>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace cudaring::gst {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr const char* nvcodec_file = "libgstnvcodec.so";

/// One of GStreamer's variables, in either spelling.
const char* setting(const std::string& variable) {
  const char* const value = g_getenv((variable + "_1_0").c_str());
  return value ? value : g_getenv(variable.c_str());
}

std::vector<std::string> default_plugin_folders() {
  std::vector<std::string> folders{fs::path(g_get_user_data_dir()) / "gstreamer-1.0" / "plugins"};
  Dl_info core{};
  if (dladdr(reinterpret_cast<void*>(gst_version), &core) != 0) {
    folders.push_back(fs::path(core.dli_fname).parent_path() / "gstreamer-1.0");
  }
  return folders;
}

/// The folders in that variable, if it is set.
bool add_folders(const std::string& variable, std::vector<std::string>& folders) {
  const char* const value = setting(variable);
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

std::string cache_file() {
  if (const char* const path = setting("GST_REGISTRY")) return path;
  utsname system{};
  uname(&system);
  return fs::path(g_get_user_cache_dir()) / "gstreamer-1.0" /
         ("registry." + std::string(system.machine) + ".bin");
}

bool changed_before(const std::string& file, const std::string& other) {
  struct stat first{};
  struct stat second{};
  return stat(file.c_str(), &first) == 0 && stat(other.c_str(), &second) == 0 &&
         std::tie(first.st_ctim.tv_sec, first.st_ctim.tv_nsec) <
             std::tie(second.st_ctim.tv_sec, second.st_ctim.tv_nsec);
}

/// What the registry's cache says, if it has nvcodec's file as that is now. GStreamer will then not
/// scan nvcodec again, whatever has become of the driver.
std::optional<bool> cached_answer() {
  const std::string path = cache_file();
  g_autofree gchar* contents = nullptr;
  gsize size = 0;
  if (!g_file_get_contents(path.c_str(), &contents, &size, nullptr)) return std::nullopt;

  // The format is private. All that is assumed of it is that a string lies there with its NUL.
  const std::string_view cache(contents, size);
  const size_t name = cache.find('/' + std::string(nvcodec_file) + '\0');
  if (name == std::string_view::npos) return std::nullopt;
  const std::string plugin = contents + (cache.rfind('\0', name) + 1);
  if (!changed_before(plugin, path)) return std::nullopt;
  return cache.find("\0cudaupload\0"sv) != std::string_view::npos;
}

}  // namespace

bool nvcodec_will_offer_elements() {
  const std::optional<bool> cached = cached_answer();
  return cached ? *cached : nvcodec_is_installed() && nvcodec_can_run();
}

void depend_on_nvcodec(GstPlugin* plugin) {
  std::string folders;
  for (const std::string& folder : default_plugin_folders()) {
    folders += (folders.empty() ? "" : ":") + folder;
  }
  gst_plugin_add_dependency_simple(
      plugin,
      "GST_PLUGIN_PATH:GST_PLUGIN_PATH_1_0:GST_PLUGIN_SYSTEM_PATH:GST_PLUGIN_SYSTEM_PATH_1_0",
      folders.c_str(), nvcodec_file, GST_PLUGIN_DEPENDENCY_FLAG_RECURSE);
}

}  // namespace cudaring::gst
