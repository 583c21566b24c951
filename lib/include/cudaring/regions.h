/* Publishing a model's regions in C, beside the cameras and with none of their pixels.
 *
 * regions.hpp and batch.hpp say more. A call that fails gives a negative status, as in cudaring.h.
 */
#ifndef CUDARING_REGIONS_H
#define CUDARING_REGIONS_H

#include "cudaring/batch.h"
#include "cudaring/packets.h"
#include "cudaring/results.h"

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef struct cudaring_region_producer cudaring_region_producer;

/** What a model found in one row of a batch, in host memory. Each detection has the numbers x1, y1,
 * x2 and y2 in the row's pixels, a confidence, a class and, with 7 columns, a track id. */
typedef struct cudaring_detections {
  const float* values;
  size_t count;   /**< Of detections. */
  size_t columns; /**< 6 or 7. */
} cudaring_detections;

/** One frame's regions. */
typedef struct cudaring_region_list {
  const cudaring_detection* regions;
  size_t count;
} cudaring_region_list;

typedef struct cudaring_region_producer_options {
  int64_t history_ns;
  const char* dir; /**< The folder for the rings. NULL: each is beside its camera. */
} cudaring_region_producer_options;

/* clang-format off */
#define CUDARING_REGION_PRODUCER_OPTIONS_INIT {CUDARING_DEFAULT_REGION_HISTORY_NS, NULL}
/* clang-format on */

/** Turns a model's detections into regions, in the pixels of their frames.
 * @param rows One for each row of the batch.
 * @param labels By class, or NULL. A class that has none is labelled with its number.
 * @param[out] lists, list_count One for each frame. They belong to the batch, and are valid until
 *     it is released or this is called on it again. */
cudaring_status cudaring_batch_to_regions(cudaring_batch* batch, const cudaring_detections* rows,
                                          size_t row_count, const char* const* labels,
                                          size_t label_count, double min_confidence,
                                          const cudaring_region_list** lists, size_t* list_count);

/** Makes a producer of the rings `CAMERA.name`. `options` may be NULL. */
cudaring_status cudaring_region_producer_create(const char* name,
                                                const cudaring_region_producer_options* options,
                                                cudaring_region_producer** producer);

/** Ends the rings. `producer` may be NULL. No other call on it may be running. */
void cudaring_region_producer_destroy(cudaring_region_producer* producer);

/** Publishes a list of regions for each of the batch's frames. It never waits for a consumer.
 * @retval CUDARING_ERROR_INVALID_ARGUMENT, CUDARING_ERROR_LIMIT The number of lists or a region is
 *     wrong, and nothing was published. Or a ring's address is too long.
 * @retval CUDARING_ERROR_ADDRESS A camera's ring cannot be made. The others have their regions. */
cudaring_status cudaring_region_producer_publish_batch(cudaring_region_producer* producer,
                                                       const cudaring_batch* batch,
                                                       const cudaring_region_list* lists,
                                                       size_t list_count);

/** The same for one frame. */
cudaring_status cudaring_region_producer_publish_frame(cudaring_region_producer* producer,
                                                       const cudaring_frame* frame,
                                                       const cudaring_detection* regions,
                                                       size_t count);

/** Ends the rings so that consumers see a lost producer, and wait for the next. `reason` may be
 * NULL. */
cudaring_status cudaring_region_producer_abort(cudaring_region_producer* producer,
                                               const char* reason);

/** Reads one of a packet's regions, as cudaring_frame_get_region() does a frame's. */
cudaring_status cudaring_packet_get_region(cudaring_packet* packet, size_t index,
                                           cudaring_detection* region);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
