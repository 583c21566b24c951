#include "view/access.hpp"

#include <arpa/inet.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/fail.hpp"

namespace cudaring::command {
namespace {

enum class HostKind : uint8_t { name, loopback, every_address, other_address };

HostKind kind_of_host(const std::string& host) {
  if (in_addr v4{}; inet_pton(AF_INET, host.c_str(), &v4) == 1) {
    if (v4.s_addr == INADDR_ANY) return HostKind::every_address;
    return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET ? HostKind::loopback : HostKind::other_address;
  }
  if (in6_addr v6{}; inet_pton(AF_INET6, host.c_str(), &v6) == 1) {
    if (IN6_IS_ADDR_UNSPECIFIED(&v6)) return HostKind::every_address;
    return IN6_IS_ADDR_LOOPBACK(&v6) ? HostKind::loopback : HostKind::other_address;
  }
  return strcasecmp(host.c_str(), "localhost") == 0 ? HostKind::loopback : HostKind::name;
}

/// "[::1]:80" gives "::1", and "example.org:80" gives "example.org".
std::string without_port(std::string_view authority) {
  const size_t last = authority.find_last_not_of("0123456789");
  if (last != std::string_view::npos && authority[last] == ':')
    authority = authority.substr(0, last);
  if (authority.starts_with('[') && authority.ends_with(']'))
    authority = authority.substr(1, authority.size() - 2);
  return std::string(authority);
}

std::string random_token() {
  std::array<uint64_t, 2> words{};
  if (getentropy(words.data(), sizeof words) != 0) fail_errno("Making a random token");
  return fmt::format("{:016x}{:016x}", words[0], words[1]);
}

std::string checked_token(const std::string& token) {
  const auto fits = [](unsigned char sign) { return isalnum(sign) || sign == '-' || sign == '_'; };
  if (token.size() < 16 || token.size() > 256 || !std::ranges::all_of(token, fits)) {
    fail(ErrorCode::invalid_argument,
         "CUDARING_VIEW_TOKEN needs 16 to 256 letters, digits, - or _. Make one with `openssl rand "
         "-hex 16`, or unset it");
  }
  return token;
}

}  // namespace

PageAccess::PageAccess(const ViewOptions& options)
    : listen_host_(options.listen.host), names_{listen_host_} {
  const char* const given = std::getenv("CUDARING_VIEW_TOKEN");
  token_ = given ? checked_token(given) : random_token();
  for (const std::string& name : options.allowed_hosts) {
    if (name.find_first_of("/*") != std::string::npos) {
      fail(ErrorCode::invalid_argument,
           "--allow-host takes one host name, such as cameras.example.org, with no scheme or "
           "wildcard");
    }
    names_.push_back(kind_of_host(name) == HostKind::name ? without_port(name) : name);
  }
  std::array<char, HOST_NAME_MAX + 1> own_name{};
  if (!is_loopback() && gethostname(own_name.data(), own_name.size()) == 0)
    names_.emplace_back(own_name.data());
}

std::string PageAccess::url(int port) const {
  const bool is_ipv6 = listen_host_.find(':') != std::string::npos;
  std::string host = listen_host_;
  if (kind_of_host(host) == HostKind::every_address) host = is_ipv6 ? "::1" : "127.0.0.1";
  return fmt::format("http://{}:{}/{}/", is_ipv6 ? "[" + host + "]" : host, port, token_);
}

bool PageAccess::is_loopback() const {
  return kind_of_host(listen_host_) == HostKind::loopback;
}

std::optional<std::string_view> PageAccess::after_token(std::string_view path) const {
  const std::string wanted = "/" + token_;
  if (path.size() < wanted.size()) return std::nullopt;
  int difference = 0;  // Every byte is compared, so the time does not tell how many were right.
  for (size_t i = 0; i < wanted.size(); ++i) difference |= path[i] ^ wanted[i];
  path.remove_prefix(wanted.size());
  if (difference != 0 || !(path.empty() || path.starts_with('/'))) return std::nullopt;
  return path;
}

bool PageAccess::allows_host(std::string_view header) const {
  const std::string host = without_port(header);
  const HostKind kind = kind_of_host(host);
  // A tunnel's end is on loopback. Beyond loopback, NAT may stand any address in for ours.
  if (kind == HostKind::loopback || (kind != HostKind::name && !is_loopback())) return true;
  return std::ranges::any_of(
      names_, [&](const std::string& name) { return strcasecmp(name.c_str(), host.c_str()) == 0; });
}

}  // namespace cudaring::command
