#include "serve/configuration.hpp"

#include <fstream>

#include "base/fail.hpp"
#include "gst/camera/source/location.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

namespace fs = std::filesystem;

constexpr size_t most_cameras = 1024;
constexpr size_t most_text_bytes = size_t{1} << 20;

/// A slash would leave the folder, and a dot could collide with another camera's NAME.video.
bool is_camera_name(const std::string& name) {
  if (!g_utf8_validate_len(name.data(), name.size(), nullptr)) return false;
  for (const char* at = name.c_str(); *at != '\0'; at = g_utf8_next_char(at)) {
    const gunichar sign = g_utf8_get_char(at);
    if (!g_unichar_isalnum(sign) && !g_unichar_ismark(sign) && sign != '-' && sign != '_')
      return false;
  }
  return !name.empty();
}

std::string checked_password(const std::string& password, const std::string& origin) {
  if (password.empty()) fail(ErrorCode::invalid_argument, "There is no password in {}", origin);
  if (password.find('\n') != std::string::npos)
    fail(ErrorCode::invalid_argument, "There is more than one line in {}", origin);
  return password;
}

}  // namespace

void Configuration::add_camera(const std::string& name, camera::Settings settings) {
  if (!is_camera_name(name)) {
    fail(ErrorCode::invalid_argument,
         "A camera's name is made of letters, digits, - and _, unlike \"{}\"", without_uri(name));
  }
  const std::string address = folder / name;
  check_limit("the number of cameras", cameras.size() + 1, most_cameras, "cameras");
  check_limit("the length of " + address + ".video", (address + ".video").size(),
              limits::address_bytes, "bytes");
  settings.address = address;
  if (!cameras.emplace(name, std::move(settings)).second)
    fail(ErrorCode::invalid_argument, "Two cameras are called {}", name);
}

std::string read_text(const fs::path& file) {
  std::ifstream stream(file, std::ios::binary);
  std::string text(most_text_bytes + 1, '\0');
  text.resize(stream.read(text.data(), std::ssize(text)).gcount());
  if (!stream.is_open() || stream.bad()) {
    fail(ErrorCode::invalid_argument, "Cannot read {}: {}", without_uri(file),
         std::generic_category().message(errno));
  }
  if (text.size() > most_text_bytes)
    fail(ErrorCode::limit, "{} is over the limit of 1 MiB", file.string());
  if (const char* fault = nullptr; !g_utf8_validate_len(text.data(), text.size(), &fault)) {
    fail(ErrorCode::invalid_argument, "{}, line {}: This is not UTF-8. Save the file as that",
         file.string(), 1 + std::count(text.c_str(), fault, '\n'));
  }
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  return text.starts_with(byte_order_mark) ? text.substr(byte_order_mark.size()) : text;
}

std::string password_from_variable(const std::string& name) {
  const char* const value = std::getenv(name.c_str());
  // Do not show the variable's name: the user may have typed the password there by mistake.
  return checked_password(value ? value : "", "that environment variable");
}

std::string password_from_file(const fs::path& file) {
  const std::string text = read_text(file);
  return checked_password(text.substr(0, text.find_last_not_of("\r\n") + 1), file);
}

std::string checked_location(const std::string& text, const fs::path& base) {
  if (text.empty() || text.front() == ' ' || text.back() == ' ') {
    fail(ErrorCode::invalid_argument, "The URI is empty, or has a space at one end");
  }
  (void)camera::Location(text);
  return text.find("://") != std::string::npos ? text : fs::absolute(base / text).string();
}

Configuration configuration_from(const ServeOptions& options) {
  if (!options.folder) {
    const std::string& file = options.cameras.front();
    if (options.cameras.size() > 1 || (file.find('=') != std::string::npos && !fs::exists(file))) {
      fail(ErrorCode::invalid_argument,
           "Give one TOML file, or --dir FOLDER and a NAME=URI for each camera");
    }
    return read_configuration(file);
  }
  camera::Settings common;
  if (options.history) common.history_s = std::chrono::duration<double>(*options.history).count();
  if (options.max_delay)
    common.max_delay_s = std::chrono::duration<double>(*options.max_delay).count();
  if (options.password_env) common.password = password_from_variable(*options.password_env);
  if (options.password_file) common.password = password_from_file(*options.password_file);

  Configuration configuration{fs::absolute(*options.folder)};
  for (const std::string& camera : options.cameras) {
    const size_t sign = camera.find('=');
    if (sign == std::string::npos || camera.find_first_of(":@") < sign) {
      fail(ErrorCode::invalid_argument, "Camera number {} has no name. Write it as NAME=URI",
           configuration.cameras.size() + 1);
    }
    common.uri = checked_location(camera.substr(sign + 1), ".");
    configuration.add_camera(camera.substr(0, sign), common);
  }
  return configuration;
}

}  // namespace cudaring::command
