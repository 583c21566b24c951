#include "gst/camera/credentials.hpp"

#include "base/fail.hpp"
#include "gst/gobject/ref.hpp"

namespace cudaring::gst {
namespace {

GRegex* new_pattern(const char* pattern) {
  return g_regex_new(pattern, GRegexCompileFlags(G_REGEX_CASELESS | G_REGEX_RAW),
                     GRegexMatchFlags{}, nullptr);
}

std::string replace_all(const char* pattern, const std::string& text, const char* replacement) {
  g_autoptr(GRegex) regex = new_pattern(pattern);
  return take_string(
      g_regex_replace(regex, text.c_str(), -1, 0, replacement, GRegexMatchFlags{}, nullptr));
}

/// A % that starts no escape shows that the text was typed as it is.
std::string unescaped(const std::string& text) {
  gchar* const plain = g_uri_unescape_string(text.c_str(), nullptr);
  return plain ? take_string(plain) : text;
}

}  // namespace

CameraLocation parse_location(const std::string& text) {
  if (text.find("://") == std::string::npos)
    return {take_string(gst_filename_to_uri(text.c_str(), nullptr))};

  // Cameras' passwords often have @, # or /, which a strict parser would take for a host or a path,
  // and then show. So the host follows the first @ that has no other ahead of the next slash.
  g_autoptr(GRegex) regex =
      new_pattern(R"(^((?:rtsp|http)\w*://)(?![^/@]*:\d+/)([^:/]*?)(?::(.*?))?@([^@/]*(?:/.*)?)$)");
  g_autoptr(GMatchInfo) match = nullptr;
  if (!g_regex_match(regex, text.c_str(), GRegexMatchFlags{}, &match)) return {text};
  const auto part = [&](int number) { return take_string(g_match_info_fetch(match, number)); };
  return {part(1) + part(4), unescaped(part(2)), unescaped(part(3))};
}

void check_scheme(const std::string& text) {
  const size_t end = text.find("://");
  // Such a path would be logged as it is.
  if (end == std::string::npos && text.find(':') < text.find('@') &&
      text.find('@') != std::string::npos && !g_file_test(text.c_str(), G_FILE_TEST_EXISTS)) {
    fail(ErrorCode::invalid_argument,
         "The URI seems to have a password, but no scheme such as rtsp://");
  }
  if (end == std::string::npos) return;
  const std::string scheme = take_string(g_uri_parse_scheme(text.c_str()));
  if (scheme.empty() || !gst_uri_protocol_is_supported(GST_URI_SRC, scheme.c_str())) {
    fail(ErrorCode::invalid_argument, "GStreamer has no source for the URI's scheme, \"{}\"",
         scheme);
  }
}

std::string hide_passwords(const std::string& text) {
  return replace_all(R"(((?:pass\w*|pwd|token|secret|key)=)[^&\s]*)",
                     replace_all(R"(:[^\s/]\S*@)", text, ":***@"), R"(\1***)");
}

}  // namespace cudaring::gst
