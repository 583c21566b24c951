// A server's TOML file. A key that has been released keeps its meaning for ever.
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <charconv>
#include <functional>
#include <sstream>

#include "gst/gobject/factories.hpp"
#include "serve/configuration.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

namespace fs = std::filesystem;
using Value = Properties::mapped_type;

/// The keys that set the camera's property of that name, and take its type and range from it.
constexpr std::string_view property_keys[] = {
    "history", "max_bytes", "transport", "timeout", "memory", "cuda_device_id", "allow_lossless"};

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

int64_t choice_in(const toml::node& node, const GEnumClass& choices) {
  std::vector<std::string_view> names;
  for (const GEnumValue& choice : std::span(choices.values, choices.n_values)) {
    if (node.value<std::string>() == choice.value_nick) return choice.value;
    names.emplace_back(choice.value_nick);
  }
  refuse("It needs one of \"{}\"", fmt::join(names, "\", \""));
}

Value value_for(GParamSpec* spec, const toml::node& node) {
  if (G_IS_PARAM_SPEC_ENUM(spec)) return choice_in(node, *G_PARAM_SPEC_ENUM(spec)->enum_class);
  if (G_IS_PARAM_SPEC_DOUBLE(spec))
    return number_in(node, G_PARAM_SPEC_DOUBLE(spec)->minimum, G_PARAM_SPEC_DOUBLE(spec)->maximum);
  if (G_IS_PARAM_SPEC_INT(spec))
    return number_in<int64_t>(node, G_PARAM_SPEC_INT(spec)->minimum,
                              G_PARAM_SPEC_INT(spec)->maximum);
  if (G_IS_PARAM_SPEC_UINT64(spec))
    return number_in<int64_t>(node, G_PARAM_SPEC_UINT64(spec)->minimum,
                              G_PARAM_SPEC_UINT64(spec)->maximum);
  if (!node.is_boolean()) refuse("It needs true or false, with no quotes");
  return node.value_or(false);
}

/// As text, since 660 as a number would be taken for a decimal.
int64_t permissions_in(const toml::node& node) {
  const std::string text = node.value_or("");
  unsigned mode = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), mode, 8);
  if (error != std::errc() || stop != text.data() + text.size() || mode > 0777)
    refuse("It needs a mode in quotes, such as \"0660\"");
  return mode;
}

class FileReader {
 public:
  explicit FileReader(fs::path file) : file_(std::move(file)) {}

  [[nodiscard]] Configuration read() const {
    const toml::table root = parse(read_text(file_));
    const Properties common = properties_in(root, nullptr);
    if (!root.contains("dir"))
      refuse(
          "{} has no dir. Name the rings' folder ahead of the cameras, as in dir = "
          "\"/run/cameras\"",
          file_.string());
    if (!root["cameras"].is_table())
      refuse("{} has no camera. Start each with a line such as [cameras.door]", file_.string());

    Configuration configuration;
    at(root.find("dir")->first,
       [&] { configuration.folder = from_here(text_in(*root.get("dir"))).lexically_normal(); });
    for (const auto& entry : *root["cameras"].as_table()) {
      const toml::table* const camera = entry.second.as_table();
      const Properties properties = camera ? properties_in(*camera, &common) : Properties();
      at(entry.first, [&] {
        if (!properties.contains("uri"))
          refuse("A camera is a line such as [cameras.door], with uri = \"...\" under it");
        configuration.add_camera(std::string(entry.first.str()), properties);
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

    std::string cause(error.description());
    if (line.find("password") != std::string::npos || line.find("://") != std::string::npos) {
      cause.resize(
          std::min({cause.size(), cause.find(", saw"), cause.find(" '")}));  // It quotes the line.
    }
    if (cause.find("value type") != std::string::npos ||
        cause.find("escape") != std::string::npos) {
      cause += ". Text goes in straight quotes, and in single ones if it has a backslash";
    }
    refuse("{}, line {}{}: {}", file_.string(), error.source().begin.line, key, cause);
  }

  /// Adds the key and its line to an error.
  void at(const toml::key& key, const std::function<void()>& action) const try {
    action();
  } catch (const Error& error) {
    fail(error.code(), "{}, line {}, key {}: {}", file_.string(), key.source().begin.line,
         without_uri(std::string(key.str())), error.what());
  }

  [[nodiscard]] fs::path from_here(const fs::path& path) const {
    return fs::absolute(file_).parent_path() / path;
  }

  /// The top of the file has no `defaults`: it sets them.
  [[nodiscard]] Properties properties_in(const toml::table& table,
                                         const Properties* defaults) const {
    Properties properties;
    for (const auto& entry : table) {
      const std::string key(entry.first.str());
      const bool is_top = defaults == nullptr;
      if (is_top && (key == "dir" || key == "cameras")) continue;
      at(entry.first, [&] {
        if (key == (is_top ? "uri" : "dir"))
          refuse("That belongs {}",
                 is_top ? "under a line such as [cameras.door]" : "ahead of the first camera");
        if (!properties.insert(property_for(key, entry.second)).second)
          refuse("Give only one of password, password_env and password_file");
      });
    }
    if (defaults) properties.insert(defaults->begin(), defaults->end());
    return properties;
  }

  [[nodiscard]] Properties::value_type property_for(std::string key, const toml::node& node) const {
    if (key == "uri") return {key, checked_location(text_in(node), from_here(""))};
    if (key == "password") return {key, text_in(node)};
    if (key == "password_env") return {"password", password_from_variable(text_in(node))};
    if (key == "password_file") return {"password", password_from_file(from_here(text_in(node)))};
    if (key == "permissions") return {key, permissions_in(node)};
    if (std::ranges::count(property_keys, key) == 0) {
      refuse(
          "There is no such key. There are dir, cameras, uri, password, password_env, "
          "password_file, permissions, {}",
          fmt::join(property_keys, ", "));
    }
    std::ranges::replace(key, '_', '-');
    return {key,
            value_for(g_object_class_find_property(G_OBJECT_GET_CLASS(sample_.get()), key.c_str()),
                      node)};
  }

  const fs::path file_;
  const gst::Ref<GstElement> sample_ = gst::make_element("cudaringcamera");
};

}  // namespace

Configuration read_configuration(const fs::path& file) {
  return FileReader(file).read();
}

}  // namespace cudaring::command
