#pragma once

#include <string>

#include "cudaring/common.hpp"

namespace cudaring::camera {

/// Where a camera is, and the secrets that its URI has.
class CUDARING_API Location {
 public:
  /// @param text A URI or a file's path. A password in it may be escaped, or typed as it is.
  /// @throws Error If GStreamer has no source for it, or it can be read in more than one way.
  explicit Location(const std::string& text);

  /// Puts *** for each secret in a text that may quote the URI.
  [[nodiscard]] std::string redact(std::string text) const;

  std::string uri;  ///< For RTSP and HTTP it has no credentials: the source gets them separately.
  std::string scheme;  ///< In lower case.
  std::string host;
  std::string user;
  std::string password;

 private:
  std::string user_info_;  // As it was typed.
};

/// The text with no secrets, even if it is no valid Location.
std::string redacted_uri(const std::string& text);

}  // namespace cudaring::camera
