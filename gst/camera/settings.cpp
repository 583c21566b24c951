#include "gst/camera/settings.hpp"

#include "base/fail.hpp"
#include "gst/camera/source/location.hpp"
#include "gst/camera/source/tls.hpp"

namespace cudaring::camera {

void check_rotation(unsigned degrees) {
  if (degrees % 90 != 0 || degrees > 270)
    fail(ErrorCode::invalid_argument, "rotate is 0, 90, 180 or 270, and not {}", degrees);
}

void check_caps(const std::string& caps) {
  // Check the first letter here: GStreamer logs a critical for an invalid media type.
  if (!caps.empty() && (!g_ascii_isalpha(caps[0]) || !Ref(gst_caps_from_string(caps.c_str())))) {
    fail(ErrorCode::invalid_argument,
         "These are no caps. Write them as in \"image/jpeg,width=1280,framerate=30/1\"");
  }
}

void check_settings(const Settings& settings) {
  if (settings.uri.empty())
    fail(ErrorCode::invalid_argument, "The camera has no uri. Give it one, or a file's path");
  (void)Location(settings.uri);
  (void)TlsTrust(settings.tls_ca_file, settings.tls_fingerprint);
  check_caps(settings.caps);
  check_rotation(settings.rotate);
}

}  // namespace cudaring::camera
