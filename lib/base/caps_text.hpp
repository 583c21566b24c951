// Minimal parsing of GStreamer caps, which the library otherwise passes on as text.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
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

/// One of the whole numbers that a value lists, as in "30/1" or "2:4:14:7". `index` counts from 0.
inline std::optional<uint32_t> number_at(std::string_view value, size_t index) {
  for (; index > 0; --index) {
    const size_t separator = value.find_first_of("/:");
    if (separator == std::string_view::npos) return std::nullopt;
    value.remove_prefix(separator + 1);
  }
  uint32_t number = 0;
  if (std::from_chars(value.data(), value.data() + value.size(), number).ec != std::errc())
    return std::nullopt;
  return number;
}

struct Fraction {
  uint64_t numerator = 1;
  uint64_t denominator = 1;

  [[nodiscard]] double value() const {
    return static_cast<double>(numerator) / static_cast<double>(denominator);
  }
};

/// Nothing unless the field is a fraction above 0.
inline std::optional<Fraction> caps_fraction(std::string_view caps, std::string_view name) {
  const std::string_view value = caps_field(caps, name);
  const Fraction fraction{number_at(value, 0).value_or(0), number_at(value, 1).value_or(1)};
  if (fraction.numerator == 0 || fraction.denominator == 0) return std::nullopt;
  return fraction;
}

/// The pixel aspect ratio: a pixel's displayed width divided by its height.
inline Fraction pixel_aspect_of(std::string_view caps) {
  Fraction aspect = caps_fraction(caps, "pixel-aspect-ratio").value_or(Fraction{});
  // In this mode a frame holds one field, so each of its rows covers two of the picture's.
  if (caps_field(caps, "interlace-mode") == "alternate") aspect.denominator *= 2;
  return aspect;
}

}  // namespace cudaring
