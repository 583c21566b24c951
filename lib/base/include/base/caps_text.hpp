// The little that the library reads of GStreamer's caps, which it otherwise passes on as text.
#pragma once

#include <algorithm>
#include <string_view>

namespace cudaring {

/// Such as "video/x-h264".
inline std::string_view media_type_of(std::string_view caps) {
  return caps.substr(0, caps.find_first_of(",;( "));
}

/// The value of a field that is a single word, without its type and quotes, or empty.
inline std::string_view caps_field(std::string_view caps, std::string_view name) {
  const auto skip = [](std::string_view text, size_t count) {
    return text.substr(std::min(count, text.size()));
  };
  for (std::string_view field = caps; !field.empty();) {
    const size_t comma = field.find(',');
    if (comma == std::string_view::npos) break;
    field = skip(field, field.find_first_not_of(' ', comma + 1));
    if (!field.starts_with(name) || field.find_first_of("= ") != name.size()) continue;
    std::string_view value = skip(field, field.find_first_not_of("= ", name.size()));
    if (value.starts_with('(')) value = skip(value, value.find(')'));
    value = skip(value, value.find_first_not_of(") \""));
    return value.substr(0, value.find_first_of(",; \""));
  }
  return {};
}

}  // namespace cudaring
