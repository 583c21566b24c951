#pragma once

#include <gst/gst.h>

namespace cudaring::gst {

/// Has the source take `cudaring:///path?property=value&...`.
void add_uri_handler(GType source);

}  // namespace cudaring::gst
