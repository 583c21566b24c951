/* Batches in C: from frames, or from many rings, to the tensor that a model takes.
 *
 * batch.hpp and batcher.hpp say what each option means. A call that fails gives a negative status,
 * as in cudaring.h, and sets its result to NULL. */
#ifndef CUDARING_BATCH_H
#define CUDARING_BATCH_H

#include "cudaring/cudaring.h"

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef struct cudaring_batch cudaring_batch;
typedef struct cudaring_batcher cudaring_batcher;

enum { CUDARING_FIT_LETTERBOX, CUDARING_FIT_STRETCH, CUDARING_FIT_CROP };
enum {
  CUDARING_DTYPE_FLOAT32,
  CUDARING_DTYPE_FLOAT16,
  CUDARING_DTYPE_BFLOAT16,
  CUDARING_DTYPE_UINT8
};
enum { CUDARING_TENSOR_NCHW, CUDARING_TENSOR_NHWC };
enum { CUDARING_CHANNELS_RGB, CUDARING_CHANNELS_BGR, CUDARING_CHANNELS_GRAY };
enum {
  CUDARING_INTERPOLATION_LINEAR,
  CUDARING_INTERPOLATION_NEAREST,
  CUDARING_INTERPOLATION_ANTIALIAS
};
enum { CUDARING_DEVICE_AUTO = -2, CUDARING_DEVICE_HOST = -1 };

/** What each row of a batch looks like. Only the size has no default. */
typedef struct cudaring_tensor_options {
  uint32_t width;
  uint32_t height;
  int32_t fit;           /**< A CUDARING_FIT_ value. */
  int32_t dtype;         /**< A CUDARING_DTYPE_ value. */
  int32_t layout;        /**< A CUDARING_TENSOR_ value. */
  int32_t channels;      /**< A CUDARING_CHANNELS_ value. */
  int32_t interpolation; /**< A CUDARING_INTERPOLATION_ value. */
  float fill;            /**< The border, from 0 to 255. */
  float scale;           /**< A value is stored as (value * scale - mean) / std. */
  float mean[3];
  float std[3];
  const char* colorimetry; /**< Such as "bt601". NULL: each frame's own. */
} cudaring_tensor_options;

/** A contiguous tensor that the caller owns, to write the batch into. */
typedef struct cudaring_out_tensor {
  int32_t device; /**< The GPU's index, or CUDARING_DEVICE_HOST. */
  void* data;
  uint64_t rows;          /**< Rows past the batch's length are filled with the border. */
  cudaring_stream stream; /**< Runs the kernel. Must outlive the batch and its frames. */
} cudaring_out_tensor;

/** A rectangle of one frame, in its pixels. These come in arrays, so the struct never grows. */
typedef struct cudaring_region {
  uint64_t frame_index;
  double x, y, width, height;
} cudaring_region;

typedef struct cudaring_batch_info {
  int32_t dtype;     /**< A CUDARING_DTYPE_ value. */
  int64_t device;    /**< The GPU's index, or CUDARING_DEVICE_HOST. */
  uint64_t shape[4]; /**< The first is the number of rows. */
} cudaring_batch_info;

/* clang-format off */
#define CUDARING_TENSOR_OPTIONS_INIT {0, 0, 0, 0, 0, 0, 0, \
  CUDARING_DEFAULT_FILL, CUDARING_DEFAULT_SCALE, {0, 0, 0}, {1, 1, 1}, NULL}
#define CUDARING_OUT_TENSOR_INIT {CUDARING_DEVICE_HOST, NULL, 0, NULL}
#define CUDARING_BATCH_INFO_INIT {0, 0, {0, 0, 0, 0}}
/* clang-format on */

/** Makes a batch with a row for each frame. On a GPU it only enqueues the kernel, and the frames
 * may be released at once. Unless `regions` is NULL, the batch has a row for each region instead,
 * and the regions must be sorted by frame index. `out` may be NULL. A bad option, frame or region
 * gives CUDARING_ERROR_INVALID_ARGUMENT or CUDARING_ERROR_LIMIT. */
cudaring_status cudaring_to_tensor(cudaring_frame* const* frames, size_t frame_count,
                                   const cudaring_tensor_options* options,
                                   const cudaring_region* regions, size_t region_count,
                                   const cudaring_out_tensor* out, cudaring_batch** batch);

cudaring_status cudaring_batch_get_info(const cudaring_batch* batch, cudaring_batch_info* info);

/** Gives the tensor's values. Work enqueued on `stream` from now on runs after the kernel. The
 * stream must exist until the batch is released. */
cudaring_status cudaring_batch_read_on(const cudaring_batch* batch, cudaring_stream stream,
                                       void** values);

/** Gives the frame of a row of a batcher's batch, and its ring's address. Both belong to the batch,
 * so do not release the frame. Either result may be NULL. */
cudaring_status cudaring_batch_get_frame(cudaring_batch* batch, size_t row, cudaring_frame** frame,
                                         const char** address);

/** Maps `count` boxes of (x1, y1, x2, y2) from a row's pixels to its frame's, in place. */
cudaring_status cudaring_batch_to_source(const cudaring_batch* batch, size_t row, float* boxes,
                                         size_t count);

/** Frees the handle, which may be NULL. The tensor's memory is reused once the work on its streams
 * has ended. */
void cudaring_batch_release(cudaring_batch* batch);

/* Batchers */

typedef struct cudaring_batcher_options {
  int32_t device;  /**< A GPU's index, or a CUDARING_DEVICE_ value. */
  int64_t wait_ns; /**< How long a new frame waits for the other live rings. */
  double max_fps;  /**< The most batches a second, or frames when lossless. 0 is no limit. */
  uint32_t max_batch;
  uint32_t max_held; /**< Frames lent by each ring at once. */
  const char* name;  /**< Shown in the producers' stats. NULL: program and PID. */
  int32_t delivery;  /**< CUDARING_DELIVERY_LATEST, or CUDARING_DELIVERY_LOSSLESS for files. */
  int64_t connection_timeout_ns; /**< When lossless, how long to wait for each producer. */
  int32_t keyframes_only;        /**< If nonzero, only pictures that were keyframes. */
} cudaring_batcher_options;

typedef struct cudaring_ring_stats {
  char state[12]; /**< "live", "absent", "stalled", "unusable", "held" or "ended". */
  uint64_t delivered;
  uint64_t dropped;
  uint64_t reconnects;
  int64_t last_frame_age_ns; /**< Or CUDARING_NO_TIME. */
  char address[112];
  char problem[400]; /**< Why it is not live, cut to fit. */
} cudaring_ring_stats;

/* clang-format off */
#define CUDARING_BATCHER_OPTIONS_INIT {CUDARING_DEVICE_AUTO, \
  CUDARING_DEFAULT_BATCH_WAIT_NS, 0, CUDARING_DEFAULT_MAX_BATCH, CUDARING_DEFAULT_MAX_HELD, NULL, \
  CUDARING_DELIVERY_LATEST, CUDARING_DEFAULT_CONNECTION_TIMEOUT_NS, 0}
#define CUDARING_RING_STATS_INIT {{0}, 0, 0, 0, 0, {0}, {0}}
/* clang-format on */

/** Makes a batcher for the rings at `addresses`, and never blocks. `options` may be NULL. */
cudaring_status cudaring_batcher_create(const char* const* addresses, size_t count,
                                        const cudaring_tensor_options* tensor,
                                        const cudaring_batcher_options* options,
                                        cudaring_batcher** batcher);

/** Makes a batcher for the rings in a folder, as they come and go. The folder need not exist, and
 * may end in a shell pattern for the rings' names. */
cudaring_status cudaring_batcher_create_for_folder(const char* folder,
                                                   const cudaring_tensor_options* tensor,
                                                   const cudaring_batcher_options* options,
                                                   cudaring_batcher** batcher);

/** `batcher` may be NULL. No other call on it may be running. Its batches stay valid. */
void cudaring_batcher_destroy(cudaring_batcher* batcher);

/** Waits for a batch of each ring's newest new frame. `out` may be NULL. Gives CUDARING_OK,
 * CUDARING_TIMEOUT or CUDARING_INTERRUPTED. An error in one ring does not fail the call: see
 * cudaring_batcher_get_stats().
 *
 * A lossless batcher gives every frame, and then CUDARING_ENDED. A ring's error fails one call,
 * after that ring's last frame, and later calls go on with the other rings. */
cudaring_status cudaring_batcher_next(cudaring_batcher* batcher, int64_t timeout_ns,
                                      const cudaring_out_tensor* out, cudaring_batch** batch);

/** A descriptor that is readable whenever cudaring_batcher_next() may have a result, or -1. */
int cudaring_batcher_fd(cudaring_batcher* batcher);

/** From any thread: while `interrupted` is not 0, waits return CUDARING_INTERRUPTED. */
void cudaring_batcher_set_interrupted(cudaring_batcher* batcher, int interrupted);

/** Gives the stats of ring number `index`, or CUDARING_ENDED if there are no more. Index 0 takes a
 * snapshot of all rings, and later indices read that snapshot. One thread at a time may call it. */
cudaring_status cudaring_batcher_get_stats(cudaring_batcher* batcher, size_t index,
                                           cudaring_ring_stats* stats);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
