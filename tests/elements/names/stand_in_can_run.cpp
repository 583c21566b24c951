#include "gst/names/nvcodec_detection.hpp"

bool cudaring::gst::nvcodec_can_run() {
  return g_getenv("STAND_IN_HAS_DRIVER") != nullptr;
}
