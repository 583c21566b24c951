// The metas in which a source records a buffer's origin and times. A sink does not forward them as
// metas: it copies what it needs into the FrameInfo.
#pragma once

#include <gst/gst.h>

#include "cudaring/frame.hpp"
#include "cudaring/results.hpp"

namespace cudaring::gst {

/// The times that travel in a frame's descriptor, and are GstReferenceTimestampMetas on a buffer.
enum class Reference : uint8_t {
  original,  ///< timestamp/x-cudaring-original: the producer's PTS.
  capture,   ///< timestamp/x-cudaring-capture: CLOCK_MONOTONIC.
};

void set_reference_time(GstBuffer* buffer, Reference reference, int64_t time_ns,
                        int64_t duration_ns = no_time);
int64_t reference_time(GstBuffer* buffer, Reference reference);

/// A custom meta with the fields "stream_id" and "sequence", and "batched_by" if the frame has
/// been in a batch. It has no tags, so scalers keep it.
inline constexpr const char* origin_meta = "CudaRingOriginMeta";

void set_origin(GstBuffer* buffer, const Origin& origin, uint64_t batched_by = 0);

/// Sets `origin` and `batched_by` from the buffer's meta, if it has one.
void read_origin(GstBuffer* buffer, FrameInfo& info);

/// Whether the meta is the origin meta or one of the two reference timestamps.
bool is_own_reference(const GstMeta* meta);

}  // namespace cudaring::gst
