#include "gst/metadata/peer_text.hpp"

#include <gst/video/video.h>

#include <algorithm>

#include "base/fail.hpp"

namespace cudaring::gst {
namespace {

constexpr size_t max_depth = 64;

bool is_unknown_type(const std::string& name) {
  // GStreamer registers a type when it is first used, and decoders put this one in their caps.
  g_type_ensure(GST_TYPE_VIDEO_MULTIVIEW_FLAGSET);
  // The short names, such as "int", are in lower case and are no GTypes.
  return g_ascii_isupper(name[0]) && g_type_from_name(name.c_str()) == 0;
}

}  // namespace

bool is_shallow(Bytes bytes) {
  size_t depth = 0;
  for (const std::byte byte : bytes) {
    const auto character = static_cast<char>(byte);
    if (character == '[' || character == '{' || character == '<') ++depth;
    if ((character == ']' || character == '}' || character == '>') && depth > 0) --depth;
    if (depth > max_depth) return false;
  }
  return true;
}

std::string checked_name(Bytes bytes) {
  std::string text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (!g_utf8_validate_len(text.data(), text.size(), nullptr))
    violation("it sent text that is not UTF-8");
  return text;
}

std::string checked_text(Bytes bytes) {
  if (!is_shallow(bytes)) violation("it sent text that is nested too deeply");
  const std::string text = checked_name(bytes);
  std::string result;
  size_t done = 0;
  // Inside a serialized string these characters are escaped, so they always start a type.
  for (size_t type = text.find("=("); type != std::string::npos; type = text.find("=(", done)) {
    type += 2;
    const size_t end = std::min(text.find(')', type), text.size());
    const std::string name = text.substr(type, end - type);
    result += text.substr(done, type - done) + (is_unknown_type(name) ? "string" : name);
    done = end;
  }
  return result + text.substr(done);
}

Ref<GstCaps> parse_fixed_caps(std::string_view text) {
  Ref caps(gst_caps_from_string(checked_text(std::as_bytes(std::span(text))).c_str()));
  if (!caps || !gst_caps_is_fixed(caps.get())) {
    violation("its caps are not fixed caps: {}", text.substr(0, 200));
  }
  return caps;
}

}  // namespace cudaring::gst
