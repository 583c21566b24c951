// What lies upstream of an element in its pipeline.
#pragma once

#include <gst/gst.h>

#include <string>
#include <vector>

namespace cudaring::gst {

/// Whether data from `origin`, or from a bin that it is in, reaches `element`.
bool feeds(GstObject* origin, GstElement* element);

/// The paths of the files that `element` and the elements upstream of it read.
std::vector<std::string> input_files_of(GstElement* element);

}  // namespace cudaring::gst
