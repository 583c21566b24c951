/* The C API, for C99 and later: a thin layer over the C++ one.
 *
 * Every struct that is passed by pointer starts with its own size, so that later releases can add
 * fields at its end. Start each from its _INIT macro. */
#ifndef CUDARING_CUDARING_H
#define CUDARING_CUDARING_H

#include <stddef.h>
#include <stdint.h>

#include "cudaring/defaults.h"

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef struct cudaring_consumer cudaring_consumer;
typedef struct cudaring_frame cudaring_frame;
typedef struct cudaring_producer cudaring_producer;
typedef struct cudaring_slot cudaring_slot;

/** A CUstream or cudaStream_t. NULL is the legacy default stream. Host memory ignores it. */
typedef struct CUstream_st* cudaring_stream;

/** Negative for a failure, which cudaring_last_error() then describes. */
typedef int32_t cudaring_status;
enum {
  CUDARING_OK = 0,
  CUDARING_TIMEOUT = 1,
  CUDARING_INTERRUPTED = 2,
  CUDARING_ENDED = 3,   /**< The producer ended its stream, and every frame has been delivered. */
  CUDARING_NO_SLOT = 4, /**< Memory is short, or the caller holds its whole share of the slots. */

  CUDARING_ERROR_INVALID_ARGUMENT = -1,
  CUDARING_ERROR_LIMIT = -2,
  CUDARING_ERROR_ADDRESS = -3,
  CUDARING_ERROR_NO_PRODUCER = -4,
  CUDARING_ERROR_REFUSED = -5,
  CUDARING_ERROR_INCOMPATIBLE = -6,
  CUDARING_ERROR_PROTOCOL = -7,
  CUDARING_ERROR_PRODUCER_LOST = -8,
  CUDARING_ERROR_OUT_OF_RESOURCES = -9,
  CUDARING_ERROR_NO_GPU = -10,
  CUDARING_ERROR_CUDA = -11,
  CUDARING_ERROR_SYSTEM = -12,
  CUDARING_ERROR_CLOSED = -13
};

enum { CUDARING_MEMORY_AUTO = -1, CUDARING_MEMORY_HOST, CUDARING_MEMORY_CUDA };
enum { CUDARING_SYNC_TIMELINE, CUDARING_SYNC_EVENT, CUDARING_SYNC_STREAM };
enum { CUDARING_DELIVERY_DROP_OLDEST, CUDARING_DELIVERY_LATEST, CUDARING_DELIVERY_LOSSLESS };
enum {
  CUDARING_RECONNECT_AUTO, /**< NEVER when lossless, else ON_LOSS. */
  CUDARING_RECONNECT_NEVER,
  CUDARING_RECONNECT_ON_LOSS,
  CUDARING_RECONNECT_ALWAYS
};
enum {
  CUDARING_PROGRESS_PENDING,
  CUDARING_PROGRESS_FINISHED,
  CUDARING_PROGRESS_UNFINISHED /**< The producer died first. The pixels may be torn. */
};

#define CUDARING_FOREVER INT64_C(-1) /**< As a timeout. 0 polls. */
#define CUDARING_NO_TIME INT64_C(-1)
#define CUDARING_MAX_PLANES 4

const char* cudaring_version(void);

/** A few words on any status. */
const char* cudaring_status_string(cudaring_status status);

/** The cause and the remedy of this thread's last failure. Valid until its next one. */
const char* cudaring_last_error(void);

/* Frames */

typedef struct cudaring_plane {
  uint64_t offset;    /**< Bytes from the start of the pixels to the first row. */
  uint64_t stride;    /**< Bytes from one row to the next. */
  uint64_t row_bytes; /**< Bytes of a row that hold pixels. */
  uint64_t rows;
} cudaring_plane;

/** Where the pixels of a frame or a slot lie. */
typedef struct cudaring_layout {
  uint32_t struct_size;
  uint32_t width;
  uint32_t height;
  uint32_t plane_count;
  int32_t memory;  /**< CUDARING_MEMORY_HOST or CUDARING_MEMORY_CUDA. */
  int32_t device;  /**< The GPU's index in this process, or -1. */
  char format[32]; /**< GStreamer's name for it, such as "NV12". */
  cudaring_plane planes[CUDARING_MAX_PLANES];
} cudaring_layout;

/** What is known of a frame. Its pointers are valid until the frame is released. */
typedef struct cudaring_frame_info {
  uint32_t struct_size;

  /* The library sets these, and ignores them when it publishes. */
  int32_t progress;        /**< A CUDARING_PROGRESS_ value, at the time of the call. */
  uint64_t sequence;       /**< Counts a producer's frames from 1. */
  uint64_t stream_id;      /**< New for each run of a producer. */
  uint64_t dropped_before; /**< Frames missed since the last one. */
  int64_t publish_time_ns; /**< CLOCK_MONOTONIC. */

  /* The producer may set these. */
  int64_t pts_ns;
  int64_t duration_ns;
  int64_t capture_time_ns; /**< CLOCK_MONOTONIC. By default the time of publication. */
  const char* caps;        /**< GStreamer caps. By default the layout's format and size. */
  const void* metadata;
  size_t metadata_size;
} cudaring_frame_info;

/* clang-format off */
#define CUDARING_LAYOUT_INIT {sizeof(cudaring_layout), 0, 0, 0, 0, 0, {0}, {{0, 0, 0, 0}}}
#define CUDARING_FRAME_INFO_INIT {sizeof(cudaring_frame_info), 0, 0, 0, 0, 0, \
  CUDARING_NO_TIME, CUDARING_NO_TIME, CUDARING_NO_TIME, NULL, NULL, 0}
/* clang-format on */

/* One thread at a time may use a frame. It stays valid after its consumer is destroyed. */

cudaring_status cudaring_frame_get_layout(const cudaring_frame* frame, cudaring_layout* layout);
cudaring_status cudaring_frame_get_info(const cudaring_frame* frame, cudaring_frame_info* info);

/** Gives the start of the pixels, which are read-only. Work enqueued on `stream` from now on runs
 * after the producer's. It never blocks. The stream must exist until the frame is released. */
cudaring_status cudaring_frame_read_on(cudaring_frame* frame, cudaring_stream stream,
                                       const void** pixels);

/** Frees the handle. The slot goes back once the work on those streams has ended. Takes NULL. */
void cudaring_frame_release(cudaring_frame* frame);

/* Consumers */

typedef struct cudaring_consumer_options {
  uint32_t struct_size;
  int32_t delivery;              /**< A CUDARING_DELIVERY_ value. */
  const char* name;              /**< Shown in the producer's stats. NULL: program and PID. */
  int64_t connection_timeout_ns; /**< For the first producer. */
  uint32_t buffer_size;          /**< Frames queued for this consumer. */
  uint32_t max_held;             /**< Frames lent at once. */
  int32_t reconnect;             /**< A CUDARING_RECONNECT_ value. */
  uint32_t busy_poll_us;         /**< How long to spin for a frame before sleeping. */
  int32_t require_gpu;           /**< Not 0 makes a ring in host memory an error. */
  int32_t device;                /**< The GPU that the producer has to be on. -1 follows it. */
} cudaring_consumer_options;

typedef struct cudaring_consumer_stats {
  uint32_t struct_size;
  int32_t connected;
  uint64_t delivered;
  uint64_t dropped;
  uint64_t reconnects;
  uint64_t held;
  int64_t latency_ns; /**< From publication to delivery, of the last frame. */
} cudaring_consumer_stats;

/* clang-format off */
#define CUDARING_CONSUMER_OPTIONS_INIT {sizeof(cudaring_consumer_options), \
  CUDARING_DELIVERY_DROP_OLDEST, NULL, CUDARING_DEFAULT_CONNECTION_TIMEOUT_NS, \
  CUDARING_DEFAULT_BUFFER_SIZE, CUDARING_DEFAULT_MAX_HELD, CUDARING_RECONNECT_AUTO, 0, 0, -1}
#define CUDARING_CONSUMER_STATS_INIT {sizeof(cudaring_consumer_stats), 0, 0, 0, 0, 0, 0}
/* clang-format on */

/** Never blocks: it connects in the background. `options` may be NULL. GPU frames are mapped in
 * the primary context, which is the CUDA runtime's. */
cudaring_status cudaring_consumer_create(const char* address,
                                         const cudaring_consumer_options* options,
                                         cudaring_consumer** consumer);

/** Takes NULL. No other call on the consumer may be running. */
void cudaring_consumer_destroy(cudaring_consumer* consumer);

/** Waits for the next frame, and for a release while `max_held` are out. `*frame` is NULL unless
 * the status is CUDARING_OK. */
cudaring_status cudaring_consumer_next(cudaring_consumer* consumer, int64_t timeout_ns,
                                       cudaring_frame** frame);

/** Readable whenever cudaring_consumer_next() may have something to say. It stays the same across
 * reconnects, and belongs to the consumer. -1 for NULL. */
int cudaring_consumer_fd(cudaring_consumer* consumer);

/** Takes no more frames, and so stops pacing the producer. Frames on loan stay valid. */
cudaring_status cudaring_consumer_leave(cudaring_consumer* consumer);

/** From any thread: while `interrupted` is not 0, waits return CUDARING_INTERRUPTED. */
void cudaring_consumer_set_interrupted(cudaring_consumer* consumer, int interrupted);

cudaring_status cudaring_consumer_get_stats(const cudaring_consumer* consumer,
                                            cudaring_consumer_stats* stats);

/* Producers */

typedef struct cudaring_producer_options {
  uint32_t struct_size;
  int32_t memory;    /**< A CUDARING_MEMORY_ value. AUTO is CUDA where there is a GPU. */
  int32_t sync_mode; /**< A CUDARING_SYNC_ value. */
  uint32_t max_slots;
  int32_t allow_lossless;
  uint32_t permissions; /**< The mode of the socket. */
  int32_t device;       /**< The GPU, whose primary context is used. */
} cudaring_producer_options;

/* clang-format off */
#define CUDARING_PRODUCER_OPTIONS_INIT {sizeof(cudaring_producer_options), \
  CUDARING_MEMORY_AUTO, CUDARING_SYNC_TIMELINE, CUDARING_DEFAULT_MAX_SLOTS, \
  CUDARING_DEFAULT_ALLOW_LOSSLESS, CUDARING_DEFAULT_PERMISSIONS, 0}
/* clang-format on */

/** Starts to listen. `options` may be NULL. */
cudaring_status cudaring_producer_create(const char* address,
                                         const cudaring_producer_options* options,
                                         cudaring_producer** producer);

/** Finishes its GPU work and waits for no consumer: they drain their queues, then see the end.
 * Takes NULL. No other call on the producer may be running. */
void cudaring_producer_destroy(cudaring_producer* producer);

cudaring_status cudaring_producer_wait_for_consumers(cudaring_producer* producer, uint32_t count,
                                                     int64_t timeout_ns);

/** Lends a slot to be written on `stream`. It waits for no consumer. */
cudaring_status cudaring_producer_acquire(cudaring_producer* producer, const char* format,
                                          uint32_t width, uint32_t height, cudaring_stream stream,
                                          cudaring_slot** slot);

/** Offers the slot to every consumer, behind the work pending on its stream. It waits only for
 * lossless consumers. `info` may be NULL. The slot still has to be released. */
cudaring_status cudaring_producer_publish(cudaring_producer* producer, const cudaring_slot* slot,
                                          const cudaring_frame_info* info, int64_t timeout_ns);

/** Ends the stream, and waits until each lossless consumer has taken its last frame. */
cudaring_status cudaring_producer_finish(cudaring_producer* producer, int64_t timeout_ns);

/** Stops as a failure: consumers see a lost producer, with `reason` unless that is NULL. The handle
 * still has to be destroyed. */
cudaring_status cudaring_producer_abort(cudaring_producer* producer, const char* reason);

/** From any thread: while `interrupted` is not 0, waits return CUDARING_INTERRUPTED. */
void cudaring_producer_set_interrupted(cudaring_producer* producer, int interrupted);

cudaring_status cudaring_slot_get_layout(const cudaring_slot* slot, cudaring_layout* layout);

/** The start of the pixels, which may be written until they are published. NULL for NULL. */
void* cudaring_slot_pixels(const cudaring_slot* slot);

/** Frees the handle. If the slot was not published, it must have no GPU work pending. Takes NULL.
 */
void cudaring_slot_release(cudaring_slot* slot);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
