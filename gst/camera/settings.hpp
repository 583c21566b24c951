#pragma once

#include <optional>
#include <string>

#include "cudaring/common.hpp"
#include "gst/gobject/properties.hpp"

namespace cudaring::camera {

using gst::Ref;

enum class Transport : uint8_t { tcp, udp };

/// How to reach a camera. Changing any of these reconnects it.
struct ConnectionSettings {
  std::string uri;
  std::string password;  ///< Unless it is empty, it replaces the URI's.
  Transport transport = Transport::tcp;
  double timeout_s = 3;
  std::string tls_ca_file;
  std::string tls_fingerprint;
  std::string caps;  ///< What to ask of a raw source.

  bool operator==(const ConnectionSettings&) const = default;
};

inline constexpr double least_timeout_s = 0.1;
inline constexpr double most_timeout_s = 3600;

/// All of a camera's settings, from the server's file or from the element's properties.
struct Settings : ConnectionSettings {
  std::string address;
  unsigned rotate = 0;  ///< In degrees, clockwise.
  double history_s = 15;
  uint64_t max_bytes = CUDARING_DEFAULT_MAX_BYTES;
  double max_delay_s = gst::default_max_delay_s;
  gst::MemoryChoice memory = gst::MemoryChoice::automatic;
  int cuda_device_id = -1;
  unsigned permissions = CUDARING_DEFAULT_PERMISSIONS;
  bool allow_lossless = CUDARING_DEFAULT_ALLOW_LOSSLESS != 0;

  bool operator==(const Settings&) const = default;
};

// Each throws an Error that names the cause, and contains no credentials.

CUDARING_API void check_rotation(unsigned degrees);
CUDARING_API void check_caps(const std::string& caps);
void check_settings(const Settings& settings);

}  // namespace cudaring::camera
