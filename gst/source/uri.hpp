#pragma once

#include <gst/gst.h>

namespace cudaring::gst {

/// Makes the source a GstURIHandler for `cudaring:///path?property=value&...`.
void add_uri_handler(GType source);

}  // namespace cudaring::gst
