#include "gst/names/nvcodec_detection.hpp"

#include <dlfcn.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace cudaring::gst {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr const char* nvcodec_file = "libgstnvcodec.so";

/// One of GStreamer's environment variables. Its spelling with the suffix _1_0 comes first.
const char* setting(const std::string& variable) {
  const char* const value = g_getenv((variable + "_1_0").c_str());
  return value ? value : g_getenv(variable.c_str());
}

std::vector<std::string> default_plugin_folders() {
  std::vector<std::string> folders{fs::path(g_get_user_data_dir()) / "gstreamer-1.0" / "plugins"};
  Dl_info core{};
  if (dladdr(reinterpret_cast<void*>(gst_version), &core) != 0) {
    std::error_code error;
    const fs::path library = fs::canonical(core.dli_fname, error);
    if (!error) folders.push_back(library.parent_path() / "gstreamer-1.0");
  }
  return folders;
}

/// Appends the folders in that environment variable. False if it is not set.
bool add_folders(const std::string& variable, std::vector<std::string>& folders) {
  const char* const value = setting(variable);
  if (!value) return false;
  g_auto(GStrv) parts = g_strsplit(value, ":", -1);
  folders.insert(folders.end(), parts, parts + g_strv_length(parts));
  return true;
}

/// The first nvcodec plugin in the order of GStreamer's scan, which is the one that it keeps.
std::optional<fs::path> find_nvcodec() {
  std::vector<std::string> folders;
  add_folders("GST_PLUGIN_PATH", folders);
  if (!add_folders("GST_PLUGIN_SYSTEM_PATH", folders)) {
    std::ranges::move(default_plugin_folders(), std::back_inserter(folders));
  }
  for (const std::string& folder : folders) {
    constexpr auto options = fs::directory_options::follow_directory_symlink |
                             fs::directory_options::skip_permission_denied;
    std::error_code error;
    for (fs::recursive_directory_iterator file(folder, options, error), end; !error && file != end;
         file.increment(error)) {
      if (file->path().filename() == nvcodec_file) return file->path();
      if (file.depth() >= 10) file.disable_recursion_pending();  // As deep as GStreamer looks.
    }
  }
  return std::nullopt;
}

std::string cache_file() {
  if (const char* const path = setting("GST_REGISTRY")) return path;
  utsname system{};
  uname(&system);
  return fs::path(g_get_user_cache_dir()) / "gstreamer-1.0" /
         ("registry." + std::string(system.machine) + ".bin");
}

struct Cached {
  fs::path file;
  bool offers_elements;
};

/// The nvcodec in the registry cache, if its file still has the cached size and mtime. GStreamer
/// then does not rescan it, even if the driver has changed.
std::optional<Cached> cached_nvcodec() {
  g_autofree gchar* contents = nullptr;
  gsize size = 0;
  if (!g_file_get_contents(cache_file().c_str(), &contents, &size, nullptr)) return std::nullopt;

  // The cache's format is private. Assume only that strings are stored with their NUL, and that a
  // file's size and mtime are adjacent.
  const std::string_view cache(contents, size);
  const size_t name = cache.find('/' + std::string(nvcodec_file) + '\0');
  if (name == std::string_view::npos) return std::nullopt;
  const char* const file = contents + (cache.rfind('\0', name) + 1);
  struct stat now{};
  if (stat(file, &now) != 0) return std::nullopt;
  const std::array stamp{static_cast<gulong>(now.st_size), static_cast<gulong>(now.st_mtime)};
  const std::string_view stamp_bytes(reinterpret_cast<const char*>(stamp.data()), sizeof(stamp));
  if (cache.find(stamp_bytes) == std::string_view::npos) return std::nullopt;
  return Cached{file, cache.find("\0cudaupload\0"sv) != std::string_view::npos};
}

}  // namespace

bool nvcodec_will_offer_elements() {
  const std::optional<fs::path> found = find_nvcodec();
  const std::optional<Cached> cached = cached_nvcodec();
  // The cached nvcodec may be scanned first, through a --gst-plugin-path that cannot be seen here.
  if (cached && cached->offers_elements) return true;
  // Paths are compared as spelled, since GStreamer rescans a file that it finds under another path.
  if (cached && found == cached->file) return false;
  return found && nvcodec_can_run();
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
