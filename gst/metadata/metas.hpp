// A buffer's metas, to and from a frame's metadata bytes.
#pragma once

#include <gst/gst.h>

#include <string>
#include <vector>

#include "cudaring/common.hpp"

namespace cudaring::gst {

/// Registers the metas that may arrive. Call it once, first.
void register_metas();

struct MetaOptions {
  bool with_crop = false;
};

/// Serializes the buffer's metas into `out`, which is left empty if there are none to send. Metas
/// that describe memory are never sent. Gives the names of the others that could not be serialized.
std::vector<std::string> write_metas(GstBuffer* buffer, const MetaOptions& options,
                                     std::vector<std::byte>& out);

/// Adds the metas to a frame of that size. Gives the names of those that were left out, since this
/// process has not registered them or cannot read them.
std::vector<std::string> read_metas(Bytes metadata, guint width, guint height, GstBuffer* buffer);

/// From a buffer that read_metas() has filled, and that is of no more use.
void move_metas(GstBuffer* from, GstBuffer* to);

}  // namespace cudaring::gst
