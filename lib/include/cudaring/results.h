/* Regions and reference times in C. results.hpp says more.
 *
 * A call that fails gives a negative status, as in cudaring.h. */
#ifndef CUDARING_RESULTS_H
#define CUDARING_RESULTS_H

#include "cudaring/cudaring.h"

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/** A region of a frame, with what was detected there. Used in arrays, so the struct never grows. */
typedef struct cudaring_detection {
  const char* label;          /**< UTF-8, or NULL for none. */
  double x, y, width, height; /**< In the frame's pixels. */
  int32_t has_confidence;
  int32_t has_track_id;
  double confidence;
  uint64_t track_id;
} cudaring_detection;

/** Reads one of the frame's regions. Its label is valid until the frame is released.
 * @retval CUDARING_OK
 * @retval CUDARING_ENDED `index` is past the last one.
 * @retval CUDARING_ERROR_PROTOCOL The frame's regions are corrupt. */
cudaring_status cudaring_frame_get_region(cudaring_frame* frame, size_t index,
                                          cudaring_detection* region);

/** Reads one of the frame's reference timestamps. Returns as cudaring_frame_get_region() does.
 * @param[out] reference Caps that name the clock, such as "timestamp/x-ntp". Valid until the frame
 *     is released. */
cudaring_status cudaring_frame_get_reference_time(cudaring_frame* frame, size_t index,
                                                  const char** reference, uint64_t* time_ns);

/** Sets the regions to publish with the slot. cudaring_producer_publish() validates them.
 * @return CUDARING_OK. */
cudaring_status cudaring_slot_set_regions(cudaring_slot* slot, const cudaring_detection* regions,
                                          size_t count);

/** Passes a received frame on with its format, caps, times, metadata and origin. It costs one copy.
 * @param regions Replace those that the frame has, unless this is NULL.
 * @retval CUDARING_OK, CUDARING_TIMEOUT, CUDARING_INTERRUPTED As cudaring_producer_publish().
 * @retval CUDARING_NO_SLOT The frame was dropped, and counted as such.
 * @retval CUDARING_ERROR_LIMIT There are more than 4096 regions.
 * @retval CUDARING_ERROR_INVALID_ARGUMENT A region has a number that is not finite, a negative size
 *     or an unprintable label. Or the frame is on a GPU and the ring is not. */
cudaring_status cudaring_producer_publish_frame(cudaring_producer* producer, cudaring_frame* frame,
                                                const cudaring_detection* regions, size_t count,
                                                int64_t timeout_ns);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
