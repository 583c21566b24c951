#pragma once

#include <gst/gst.h>

namespace cudaring::gst {

GType sink_type();
GType source_type();
GType packet_sink_type();
GType packet_source_type();
GType camera_type();
GType device_provider_type();
GType test_source_type();
GType test_sink_type();

}  // namespace cudaring::gst
