// Keeping a camera's password out of every text.
#pragma once

#include <string>

namespace cudaring::gst {

struct CameraLocation {
  std::string uri;  ///< For RTSP and HTTP it has no user and no password, which sources take apart.
  std::string user;
  std::string password;
};

/// `text` is a URI or a file's path. A password in it may be escaped, or typed as it is.
CameraLocation parse_location(const std::string& text);

/// Throws Error unless `text` is a file's path, or a URI that GStreamer has a source for.
void check_scheme(const std::string& text);

/// Puts *** for what looks like a password, ahead of a host or as a URI's parameter.
std::string hide_passwords(const std::string& text);

}  // namespace cudaring::gst
