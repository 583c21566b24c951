// What a server is to run, from its file or its command line.
#pragma once

#include <filesystem>
#include <map>

#include "commands.hpp"
#include "gst/camera/settings.hpp"

namespace cudaring::command {

struct Configuration {
  std::filesystem::path folder;
  std::map<std::string, camera::Settings> cameras;  ///< By their names.

  /// Checks the name, and completes the camera with its address.
  void add_camera(const std::string& name, camera::Settings settings);
};

// Neither changes anything. An Error from them names the cause, and has no password.

Configuration configuration_from(const ServeOptions& options);
Configuration read_configuration(const std::filesystem::path& file);

// What the two share.

/// The whole of a file of text in UTF-8, of at most 1 MiB.
std::string read_text(const std::filesystem::path& file);

std::string password_from_variable(const std::string& name);
std::string password_from_file(const std::filesystem::path& file);

/// Checks a URI. A file's path is made absolute, from `base`.
std::string checked_location(const std::string& text, const std::filesystem::path& base);

}  // namespace cudaring::command
