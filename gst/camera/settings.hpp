#pragma once

#include <string>

#include "cudaring/common.hpp"
#include "gst/gobject/ref.hpp"

namespace cudaring::gst {

enum class Transport : uint8_t { tcp, udp };

/// How to reach a camera.
struct CameraSource {
  std::string uri;
  std::string password;  ///< Unless it is empty, it replaces the URI's.
  Transport transport;
  gdouble timeout_s;

  bool operator==(const CameraSource&) const = default;
};

/// A camera's three sinks, which outlast its connections.
struct CameraSinks {
  Ref<GstElement> pictures, video, audio;
};

/// Why a connection is over.
struct Trouble {
  std::string_view state;  ///< "absent", "refused", "silent" or "broken".
  std::string error;
};

}  // namespace cudaring::gst
