#include "gst/camera/source/location.hpp"

#include <vector>

#include "base/fail.hpp"
#include "gst/gobject/ref.hpp"

namespace cudaring::camera {
namespace {

using gst::take_string;

constexpr auto regex_flags = GRegexCompileFlags(G_REGEX_CASELESS | G_REGEX_RAW);

std::string replace_matches(const char* pattern, const std::string& text, const char* replacement) {
  g_autoptr(GRegex) regex = g_regex_new(pattern, regex_flags, GRegexMatchFlags{}, nullptr);
  return take_string(
      g_regex_replace(regex, text.c_str(), -1, 0, replacement, GRegexMatchFlags{}, nullptr));
}

void replace_text(std::string& text, const std::string& part, const std::string& replacement) {
  if (part.empty()) return;
  for (size_t at = 0; (at = text.find(part, at)) != std::string::npos; at += replacement.size())
    text.replace(at, part.size(), replacement);
}

/// If a % starts no valid escape, the text was not percent-encoded, and is returned unchanged.
std::string unescaped(const std::string& text) {
  gchar* const plain = g_uri_unescape_string(text.c_str(), nullptr);
  return plain ? take_string(plain) : text;
}

bool starts_with_host(const std::string& text) {
  return g_regex_match_simple(R"(^(\[[\w:.%]+\]|[^\s:@/?#\[\]]+)(:\d{0,5})?([/?]|$))", text.c_str(),
                              regex_flags, GRegexMatchFlags{}) != FALSE;
}

/// Every offset after "://" at which the host could start. Camera passwords often contain @, # or
/// /, which a strict parser would treat as part of the host or the path, and so leak.
std::vector<size_t> possible_hosts(const std::string& rest) {
  std::vector<size_t> places;
  if (starts_with_host(rest)) places.push_back(0);
  const size_t user_end = rest.find_first_of(":/?");
  for (size_t at = 0; (at = rest.find('@', at)) != std::string::npos;) {
    const bool has_user = at < user_end || rest[user_end] == ':';
    if (starts_with_host(rest.substr(++at)) && has_user) places.push_back(at);
  }
  return places;
}

/// Replaces each query parameter's value with ***, and keeps its name.
std::string redacted_query(const std::string& query) {
  return replace_matches(R"((^|&)([\w.-]+=|)[^&]*)", query, R"(\1\2***)");
}

}  // namespace

Location::Location(const std::string& text) {
  const size_t scheme_end = text.find("://");
  if (scheme_end == std::string::npos) {
    // Reject what looks like user:password@host, since a file's path is logged unredacted.
    if (text.find(':') < text.find('@') && text.find('@') != std::string::npos &&
        !g_file_test(text.c_str(), G_FILE_TEST_EXISTS)) {
      fail(ErrorCode::invalid_argument,
           "The URI seems to have a password, but no scheme such as rtsp://");
    }
    uri = take_string(gst_filename_to_uri(text.c_str(), nullptr));
    scheme = "file";
    return;
  }
  scheme = take_string(g_ascii_strdown(take_string(g_uri_parse_scheme(text.c_str())).c_str(), -1));
  if (scheme.empty() || !gst_uri_protocol_is_supported(GST_URI_SRC, scheme.c_str()))
    fail(ErrorCode::invalid_argument, "GStreamer has no source for the URI's scheme, \"{}\"",
         scheme);

  const std::string rest = text.substr(scheme_end + 3);
  const std::vector<size_t> hosts = possible_hosts(rest);
  const bool needs_host =
      (scheme.starts_with("rtsp") && scheme != "rtsp-sdp") || scheme.starts_with("http");
  if (hosts.size() > 1 || (hosts.empty() && needs_host)) {
    fail(ErrorCode::invalid_argument,
         "It is not clear where the URI's host starts. Write it as "
         "{}://user:password@host:port/path, "
         "with %40 for any other @, and %2F for a / in the password",
         scheme);
  }
  const size_t start = hosts.empty() ? 0 : hosts[0];
  user_info_ = rest.substr(0, start);
  uri = scheme + "://" + rest.substr(needs_host ? start : 0);
  host = replace_matches(R"(^(?:\[(.*?)\]|([^:/?]*)).*)", rest.substr(start), R"(\1\2)");
  if (start == 0) return;
  const size_t user_end = std::min(rest.find(':'), start - 1);
  user = unescaped(rest.substr(0, user_end));
  if (user_end < start - 1) password = unescaped(rest.substr(user_end + 1, start - user_end - 2));
}

std::string Location::redact(std::string text) const {
  replace_text(text, user_info_, "");
  if (const size_t mark = uri.find('?'); mark != std::string::npos && scheme != "file") {
    const std::string query = uri.substr(mark + 1);
    replace_text(text, "?" + query, "?" + redacted_query(query));
  }
  // A library may have reformatted the URI, or followed a redirect to another.
  text = replace_matches(R"((://[^\s?]*\?|(?<!^)\G&)([\w.-]+=|)[^&\s]*)", text, R"(\1\2***)");
  text = replace_matches(R"((://)[^\s/]*@)", text, R"(\1)");
  // Some cameras take their credentials in the path.
  text = replace_matches(R"((://\S*?;[\w.-]+=|(?<!^)\G;[\w.-]+=)[^&;\s]*)", text, R"(\1***)");
  return replace_matches(R"(((?:user\w*|pass\w*|pwd|token|secret|key)=)[^&\s]*)", text, R"(\1***)");
}

std::string redacted_uri(const std::string& text) try {
  if (text.empty()) return text;
  const Location location(text);
  return location.redact(location.uri);
} catch (const Error&) {
  return "***";
}

}  // namespace cudaring::camera
