// Who owns the names cudaipcsink and cudaipcsrc, which GStreamer's nvcodec plugin has too.
//
// The last registration of a name wins, whatever its rank. So the plugin registers them only where
// nvcodec will not, and a tracer named "cudaring" takes them for one process when asked to.
#pragma once

#include <gst/gst.h>

namespace cudaring::gst {

bool register_shared_names(GstPlugin* plugin);

}  // namespace cudaring::gst
