// Who may see the page.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "commands.hpp"

namespace cudaring::command {

/// The token is the first part of every path, so that the page's relative URLs carry it. A cookie
/// would also be sent to the host's other ports.
class PageAccess {
 public:
  /// The token is CUDARING_VIEW_TOKEN, or else random.
  /// @throws Error ErrorCode::invalid_argument if that variable is too short, or unfit for a URL.
  explicit PageAccess(const ViewOptions& options);

  /// The page's URL, with the token.
  [[nodiscard]] std::string url(int port) const;
  [[nodiscard]] const std::string& token() const { return token_; }
  [[nodiscard]] bool is_loopback() const;

  /// What follows "/TOKEN" in the path. Nothing if it does not start with that.
  [[nodiscard]] std::optional<std::string_view> after_token(std::string_view path) const;

  /// Whether a Host header names this server. Another site's name does not, even if that site has
  /// pointed it at this address (DNS rebinding). Any port does, since a tunnel may change it.
  [[nodiscard]] bool allows_host(std::string_view header) const;

 private:
  std::string token_;
  std::string listen_host_;
  std::vector<std::string> names_;
};

}  // namespace cudaring::command
