// The metas with which a source tells where a buffer comes from. They are not sent on as metas: a
// sink puts what it needs of them in the frame's description.
#pragma once

#include <gst/gst.h>

#include "cudaring/fields.hpp"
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

/// Whether the meta is one of those above.
bool is_own_reference(const GstMeta* meta);

}  // namespace cudaring::gst
