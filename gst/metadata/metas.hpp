// A buffer's metas, to and from a frame's metadata bytes.
#pragma once

#include <gst/gst.h>

#include <string>
#include <vector>

#include "cudaring/common.hpp"

namespace cudaring::gst {

/// The custom meta for the metadata of a producer that is not a GStreamer element. Its field
/// "bytes" holds that metadata as a GstBuffer.
inline constexpr const char* application_meta = "CudaRingMeta";

/// Registers the metas that may arrive. Call it once, first.
void register_metas();

/// Serializes the buffer's metas into `out`, which is left empty if there are none to send. Metas
/// that describe memory are never sent. Gives the names of the others that could not be serialized.
std::vector<std::string> write_metas(GstBuffer* buffer, bool with_crop,
                                     std::vector<std::byte>& out);

/// Adds the metas to a frame of that size. Gives the names of those that were left out, since this
/// process has not registered them or cannot read them.
std::vector<std::string> read_metas(Bytes metadata, guint width, guint height, GstBuffer* buffer);

/// The times that travel in a frame's descriptor, and are GstReferenceTimestampMetas on a buffer.
enum class Reference : uint8_t {
  original,  ///< timestamp/x-cudaring-original: the producer's PTS.
  capture,   ///< timestamp/x-cudaring-capture: CLOCK_MONOTONIC.
};

void set_reference_time(GstBuffer* buffer, Reference reference, int64_t time_ns,
                        int64_t duration_ns = no_time);
int64_t reference_time(GstBuffer* buffer, Reference reference);

}  // namespace cudaring::gst
