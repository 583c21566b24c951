// A server's TOML file. A key that has been released keeps its meaning for ever.
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <charconv>
#include <functional>
#include <sstream>

#include "cudaring/packets.hpp"
#include "gst/camera/source/tls.hpp"
#include "serve/configuration.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

namespace fs = std::filesystem;
using camera::Settings;

template <class... Values>
[[noreturn]] void refuse(fmt::format_string<Values...> message, Values&&... values) {
  fail(ErrorCode::invalid_argument, message, std::forward<Values>(values)...);
}

std::string text_in(const toml::node& node) {
  std::string text = node.value_or("");
  if (text.empty() || text.find('\0') != std::string::npos) refuse("It needs some text, in quotes");
  return text;
}

template <class Number>
Number number_in(const toml::node& node, Number least, Number most) {
  const std::optional<Number> number = node.is_number() ? node.value<Number>() : std::nullopt;
  if (number && *number >= least && *number <= most) return *number;
  refuse("It needs a {}number from {} to {}, with no quotes",
         std::is_integral_v<Number> ? "whole " : "", least, most);
}

/// The names are in the order of the enumerators.
template <class Enum>
Enum choice_in(const toml::node& node, const std::vector<std::string_view>& names) {
  const auto found = std::ranges::find(names, node.value_or(std::string_view()));
  if (found == names.end()) refuse("It needs one of \"{}\"", fmt::join(names, "\", \""));
  return Enum(found - names.begin());
}

bool flag_in(const toml::node& node) {
  if (!node.is_boolean()) refuse("It needs true or false, with no quotes");
  return node.value_or(false);
}

/// The mode is a string, since TOML would read the number 660 as decimal.
unsigned permissions_in(const toml::node& node) {
  const std::string text = node.value_or("");
  unsigned mode = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), mode, 8);
  if (error != std::errc() || stop != text.data() + text.size() || mode > 0777)
    refuse("It needs a mode in quotes, such as \"0660\"");
  return mode;
}

/// A key's value, and the folder that relative paths start from.
struct TomlEntry {
  const toml::node& node;
  const fs::path& folder;  // Of the file.

  [[nodiscard]] std::string text() const { return text_in(node); }
  [[nodiscard]] fs::path path() const { return folder / text(); }
  [[nodiscard]] double seconds() const { return number_in(node, 0.0, gst::most_seconds); }
};

using ReadKey = void (*)(const TomlEntry&, Settings&);

// clang-format off
constexpr std::pair<std::string_view, ReadKey> camera_keys[] = {
    {"uri", [](auto& in, auto& to) { to.uri = checked_location(in.text(), in.folder); }},
    {"password", [](auto& in, auto& to) { to.password = in.text(); }},
    {"password_env", [](auto& in, auto& to) { to.password = password_from_variable(in.text()); }},
    {"password_file", [](auto& in, auto& to) { to.password = password_from_file(in.path()); }},
    {"transport", [](auto& in, auto& to) {
       to.transport = choice_in<camera::Transport>(in.node, {"tcp", "udp"}); }},
    {"timeout", [](auto& in, auto& to) {
       to.timeout_s = number_in(in.node, camera::least_timeout_s, camera::most_timeout_s); }},
    {"tls_ca_file", [](auto& in, auto& to) { camera::TlsTrust(to.tls_ca_file = in.path(), ""); }},
    {"tls_fingerprint", [](auto& in, auto& to) { camera::TlsTrust("", to.tls_fingerprint = in.text()); }},
    {"caps", [](auto& in, auto& to) { camera::check_caps(to.caps = in.text()); }},
    {"rotate", [](auto& in, auto& to) {
       camera::check_rotation(to.rotate = number_in<int64_t>(in.node, 0, 270)); }},
    {"history", [](auto& in, auto& to) { to.history_s = in.seconds(); }},
    {"max_bytes", [](auto& in, auto& to) {
       to.max_bytes = number_in<int64_t>(in.node, 1, limits::history_bytes); }},
    {"max_delay", [](auto& in, auto& to) { to.max_delay_s = in.seconds(); }},
    {"memory", [](auto& in, auto& to) {
       to.memory = choice_in<gst::MemoryChoice>(in.node, {"auto", "cuda", "host"}); }},
    {"cuda_device_id", [](auto& in, auto& to) { to.cuda_device_id = number_in(in.node, -1, INT_MAX); }},
    {"permissions", [](auto& in, auto& to) { to.permissions = permissions_in(in.node); }},
    {"allow_lossless", [](auto& in, auto& to) { to.allow_lossless = flag_in(in.node); }},
};
// clang-format on

ReadKey reader_of(std::string_view key) {
  std::vector<std::string_view> names;
  for (const auto& [name, read] : camera_keys) {
    if (name == key) return read;
    names.push_back(name);
  }
  refuse("There is no such key. There are dir, cameras, {}", fmt::join(names, ", "));
}

class FileReader {
 public:
  explicit FileReader(fs::path file)
      : file_(std::move(file)), folder_(fs::absolute(file_).parent_path()) {}

  [[nodiscard]] Configuration read() const {
    const toml::table root = parse(read_text(file_));
    const Settings common = settings_in(root, nullptr);
    if (!root.contains("dir"))
      refuse(
          "{} has no dir. Name the rings' folder ahead of the cameras, as in dir = "
          "\"/run/cameras\"",
          file_.string());
    if (!root["cameras"].is_table())
      refuse("{} has no camera. Start each with a line such as [cameras.door]", file_.string());

    Configuration configuration;
    at(root.find("dir")->first, [&] {
      configuration.folder = TomlEntry{*root.get("dir"), folder_}.path().lexically_normal();
    });
    for (const auto& entry : *root["cameras"].as_table()) {
      const toml::table* const camera = entry.second.as_table();
      const Settings settings = camera ? settings_in(*camera, &common) : Settings();
      at(entry.first, [&] {
        if (settings.uri.empty())
          refuse("A camera is a line such as [cameras.door], with uri = \"...\" under it");
        configuration.add_camera(std::string(entry.first.str()), settings);
      });
    }
    return configuration;
  }

 private:
  [[nodiscard]] toml::table parse(const std::string& text) const try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    std::istringstream lines(text);
    std::string line;
    for (auto left = error.source().begin.line; left > 0; --left) std::getline(lines, line);
    std::string key = line.substr(0, line.find_first_of("=:"));
    key = key.size() < line.size() ? ", key " + gst::take_string(g_strstrip(g_strdup(key.c_str())))
                                   : "";

    // toml++'s description quotes the line, which may have a password.
    const bool is_secret =
        line.find("password") != std::string::npos || line.find("://") != std::string::npos;
    std::string cause(is_secret ? "It is not valid TOML, or repeats a key" : error.description());
    const bool is_unquoted = !key.empty() && line.find_first_of("\"'") == std::string::npos;
    if (is_unquoted || line.find('\\') != std::string::npos)
      cause += ". Text goes in straight quotes, and in single ones if it has a backslash";
    refuse("{}, line {}{}: {}", file_.string(), error.source().begin.line, key, cause);
  }

  /// Runs `action`, and adds the key and its line number to any error.
  void at(const toml::key& key, const std::function<void()>& action) const try {
    action();
  } catch (const Error& error) {
    fail(error.code(), "{}, line {}, key {}: {}", file_.string(), key.source().begin.line,
         without_uri(std::string(key.str())), error.what());
  }

  /// `defaults` is null for the file's top level, which sets the defaults for the cameras.
  [[nodiscard]] Settings settings_in(const toml::table& table, const Settings* defaults) const {
    const bool is_top = defaults == nullptr;
    Settings settings = is_top ? Settings() : *defaults;
    bool has_password = false;
    for (const auto& entry : table) {
      const std::string_view key = entry.first.str();
      if (is_top && (key == "dir" || key == "cameras")) continue;
      at(entry.first, [&] {
        if (key == (is_top ? "uri" : "dir"))
          refuse("That belongs {}",
                 is_top ? "under a line such as [cameras.door]" : "ahead of the first camera");
        reader_of(key)({entry.second, folder_}, settings);
        if (key.starts_with("password") && std::exchange(has_password, true))
          refuse("Give only one of password, password_env and password_file");
      });
    }
    return settings;
  }

  const fs::path file_;
  const fs::path folder_;
};

}  // namespace

Configuration read_configuration(const fs::path& file) {
  return FileReader(file).read();
}

}  // namespace cudaring::command
