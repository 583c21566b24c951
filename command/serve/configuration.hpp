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

  /// Validates the name, and adds the camera with its address filled in.
  void add_camera(const std::string& name, camera::Settings settings);
};

// Neither has side effects. Their errors name the cause, and never contain a password.

Configuration configuration_from(const ServeOptions& options);
Configuration read_configuration(const std::filesystem::path& file);

// Helpers for both.

/// Reads a whole UTF-8 text file of at most 1 MiB.
std::string read_text(const std::filesystem::path& file);

std::string password_from_variable(const std::string& name);
std::string password_from_file(const std::filesystem::path& file);

/// Validates a URI. A file's path is made absolute, relative to `base`.
std::string checked_location(const std::string& text, const std::filesystem::path& base);

}  // namespace cudaring::command
