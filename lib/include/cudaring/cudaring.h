/* The C API, for C99 and later: a thin layer over the C++ one.
 *
 * Start each struct from its _INIT macro, which has the defaults.
 *
 * A `timeout_ns` of 0 polls, and a negative one, such as CUDARING_FOREVER, has no limit.
 *
 * Each call lists the statuses that are particular to it. Besides those, it may give:
 * - CUDARING_ERROR_INVALID_ARGUMENT for a NULL that it does not allow.
 * - CUDARING_ERROR_CLOSED in a forked child, for a handle that the parent made.
 * - CUDARING_ERROR_CUDA, CUDARING_ERROR_SYSTEM or CUDARING_ERROR_OUT_OF_RESOURCES, if it uses the
 *   GPU or the system. */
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
  CUDARING_JOIN_NEXT,
  CUDARING_JOIN_LAST /**< Start with the last frame that was published, however old. */
};
enum { CUDARING_DEMAND_NOTHING, CUDARING_DEMAND_KEYFRAMES, CUDARING_DEMAND_ALL };
enum {
  CUDARING_PROGRESS_PENDING,
  CUDARING_PROGRESS_FINISHED,
  CUDARING_PROGRESS_UNFINISHED /**< The producer died first. The pixels may be torn. */
};

#define CUDARING_FOREVER INT64_C(-1) /**< As a timeout. 0 polls. */
#define CUDARING_NO_TIME INT64_C(-1)
#define CUDARING_MAX_PLANES 4

/** The release of the library that is loaded, as a static string. */
const char* cudaring_version(void);

/** A short description of any status, as a static string. */
const char* cudaring_status_string(cudaring_status status);

/** The cause and the remedy of this thread's last error. Valid until the thread's next error. */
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
  uint32_t width;
  uint32_t height;
  uint32_t plane_count;
  int32_t memory;  /**< CUDARING_MEMORY_HOST or CUDARING_MEMORY_CUDA. */
  int32_t device;  /**< The GPU's index in this process, or -1. */
  char format[32]; /**< GStreamer's name for it, such as "NV12". */
  cudaring_plane planes[CUDARING_MAX_PLANES];
} cudaring_layout;

/** A frame's description. Its pointers are valid until the frame is released. */
typedef struct cudaring_frame_info {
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
  const void* metadata;    /**< The application's bytes. results.hpp says more. */
  size_t metadata_size;
  uint64_t origin_stream_id; /**< With `origin_sequence`, the frame this one was made from. */
  uint64_t origin_sequence;  /**< By default this frame itself. */
  uint64_t flags;            /**< GstBufferFlags. */
  uint64_t batched_by;       /**< Pass it on with the origin, so a Batcher skips its own output. */
  int64_t stream_time_ns;    /**< Its position in its file. */
  int32_t keyframe;          /**< 0 if the picture is known not to have been a keyframe. */
} cudaring_frame_info;

/* clang-format off */
#define CUDARING_LAYOUT_INIT {0, 0, 0, 0, 0, {0}, {{0, 0, 0, 0}}}
#define CUDARING_FRAME_INFO_INIT {0, 0, 0, 0, 0, \
  CUDARING_NO_TIME, CUDARING_NO_TIME, CUDARING_NO_TIME, NULL, NULL, 0, 0, 0, 0, 0, \
  CUDARING_NO_TIME, 1}
/* clang-format on */

/* One thread at a time may use a frame. It stays valid after its consumer is destroyed. */

/** Fills `layout` with where the frame's planes lie.
 * @return CUDARING_OK. */
cudaring_status cudaring_frame_get_layout(const cudaring_frame* frame, cudaring_layout* layout);

/** Fills `info` with the frame's description.
 * @return CUDARING_OK. */
cudaring_status cudaring_frame_get_info(const cudaring_frame* frame, cudaring_frame_info* info);

/** Gives the pixels for reading on a stream. It blocks only while the stream is being captured.
 * @param stream Work enqueued on it from now on runs after the producer's. It must exist until the
 *     frame is released.
 * @param[out] pixels The start of the pixels, which are read-only. NULL after a failure.
 * @return CUDARING_OK. */
cudaring_status cudaring_frame_read_on(cudaring_frame* frame, cudaring_stream stream,
                                       const void** pixels);

/** Frees the handle, which may be NULL, and never blocks. The slot goes back once the work enqueued
 * so far has ended on the streams that were passed to cudaring_frame_read_on(). */
void cudaring_frame_release(cudaring_frame* frame);

/* Consumers */

typedef struct cudaring_consumer_options {
  int32_t delivery;              /**< A CUDARING_DELIVERY_ value. */
  const char* name;              /**< Shown in the producer's stats. NULL: program and PID. */
  int64_t connection_timeout_ns; /**< For the first producer. */
  uint32_t buffer_size;          /**< Frames queued for this consumer. */
  uint32_t max_held;             /**< The most frames held at once. */
  int32_t reconnect;             /**< A CUDARING_RECONNECT_ value. */
  uint32_t busy_poll_us;         /**< How long to spin for a frame before sleeping. */
  int32_t require_gpu;           /**< If nonzero, a ring in host memory is an error. */
  int32_t device;                /**< The GPU that the producer has to be on, or -1 for any. */
  int32_t join;                  /**< A CUDARING_JOIN_ value. */
  /** Options by name, as in "join=last,max_held=2", or NULL. They override the members. */
  const char* more;
  double max_fps;         /**< At most so many frames a second, evenly spaced. 0 is no limit. */
  int32_t keyframes_only; /**< If nonzero, only pictures that were keyframes. */
  /* Any of these three asks a camera for a lossless replay. consumer.hpp says more. */
  int64_t rewind_ns;
  int64_t start_ns; /**< A capture time, or CUDARING_NO_TIME. */
  int64_t duration_ns;
} cudaring_consumer_options;

typedef struct cudaring_consumer_stats {
  int32_t connected;
  uint64_t delivered;
  uint64_t dropped;
  uint64_t reconnects;
  uint64_t held;
  int64_t latency_ns; /**< From publication to delivery, of the last frame. */
} cudaring_consumer_stats;

/* clang-format off */
#define CUDARING_CONSUMER_OPTIONS_INIT {\
  CUDARING_DELIVERY_DROP_OLDEST, NULL, CUDARING_DEFAULT_CONNECTION_TIMEOUT_NS, \
  CUDARING_DEFAULT_BUFFER_SIZE, CUDARING_DEFAULT_MAX_HELD, CUDARING_RECONNECT_AUTO, 0, 0, -1, \
  CUDARING_JOIN_NEXT, NULL, 0, 0, 0, CUDARING_NO_TIME, 0}
#define CUDARING_CONSUMER_STATS_INIT {0, 0, 0, 0, 0, 0}
/* clang-format on */

/** Makes a consumer, which connects in the background. It never blocks, and a failure to connect
 * comes from cudaring_consumer_next(). GPU frames are mapped in the primary context, which is the
 * CUDA runtime's.
 * @param address The producer's socket.
 * @param options NULL for the defaults.
 * @param[out] consumer The new handle. NULL after a failure.
 * @retval CUDARING_OK
 * @retval CUDARING_ERROR_INVALID_ARGUMENT The address is empty, `buffer_size` or `max_held` is 0,
 *     or an option is none of its constants.
 * @retval CUDARING_ERROR_LIMIT The address, `name`, `buffer_size` or `max_held` is over its limit.
 * @retval CUDARING_ERROR_ADDRESS The address names a folder. */
cudaring_status cudaring_consumer_create(const char* address,
                                         const cudaring_consumer_options* options,
                                         cudaring_consumer** consumer);

/** Leaves the ring and frees the handle, which may be NULL. Frames that are held stay valid. No
 * other call on the consumer may be running. */
void cudaring_consumer_destroy(cudaring_consumer* consumer);

/** Waits for the next frame. While `max_held` frames are held, it also waits for a release. Any of
 * the failures below ends the consumer, and every later call gives it again.
 * @param[out] frame The frame, for cudaring_frame_release() to free. NULL unless CUDARING_OK.
 * @retval CUDARING_OK, CUDARING_TIMEOUT, CUDARING_INTERRUPTED
 * @retval CUDARING_ENDED After the stream's last frame, or cudaring_consumer_leave().
 * @retval CUDARING_ERROR_NO_PRODUCER None answered within `connection_timeout_ns`.
 * @retval CUDARING_ERROR_ADDRESS This user may not connect to the address.
 * @retval CUDARING_ERROR_REFUSED, CUDARING_ERROR_LIMIT The producer turned this consumer away.
 * @retval CUDARING_ERROR_INCOMPATIBLE The other end speaks another protocol.
 * @retval CUDARING_ERROR_NO_GPU This process cannot see the producer's GPU, or the ring is not
 *     where `device` or `require_gpu` needs it.
 * @retval CUDARING_ERROR_PRODUCER_LOST The producer died or broke the protocol, and `reconnect`
 *     forbids waiting for the next. */
cudaring_status cudaring_consumer_next(cudaring_consumer* consumer, int64_t timeout_ns,
                                       cudaring_frame** frame);

/** For an event loop, which calls cudaring_consumer_next() with a timeout of 0.
 * @return A descriptor that is readable whenever that call may have a result. It belongs to the
 *     consumer, and stays the same across reconnects. -1 for NULL, and in a forked child. */
int cudaring_consumer_fd(cudaring_consumer* consumer);

/** Stops receiving frames, so the producer no longer waits for them. Held frames stay valid.
 * @return CUDARING_OK. */
cudaring_status cudaring_consumer_leave(cudaring_consumer* consumer);

/** From any thread: while `interrupted` is not 0, waits return CUDARING_INTERRUPTED. */
void cudaring_consumer_set_interrupted(cudaring_consumer* consumer, int interrupted);

/** Fills `stats` with the counters, which accumulate across reconnects.
 * @return CUDARING_OK. */
cudaring_status cudaring_consumer_get_stats(const cudaring_consumer* consumer,
                                            cudaring_consumer_stats* stats);

/** Gets the frame nearest to a moment in a camera's history.
 * @param timeout_ns How long to wait for the camera and the frame.
 * @param[out] frame The frame, for cudaring_frame_release() to free. NULL unless CUDARING_OK.
 * @retval CUDARING_OK
 * @retval CUDARING_ERROR_REFUSED The ring has no history, or the moment is outside it.
 * @retval CUDARING_ERROR_NO_PRODUCER After the timeout. cudaring_consumer_next() has the others. */
cudaring_status cudaring_frame_at(const char* address, int64_t capture_time_ns, int64_t timeout_ns,
                                  cudaring_frame** frame);

/* Producers */

typedef struct cudaring_producer_options {
  int32_t memory;    /**< A CUDARING_MEMORY_ value. AUTO is CUDA where there is a GPU. */
  int32_t sync_mode; /**< A CUDARING_SYNC_ value. */
  uint32_t max_slots;
  int32_t allow_lossless;
  uint32_t permissions; /**< The mode of the socket. */
  int32_t device;       /**< The GPU, whose primary context is used. */
  int32_t on_demand; /**< If nonzero, it follows its consumers' demand. producer.hpp says more. */
} cudaring_producer_options;

/* clang-format off */
#define CUDARING_PRODUCER_OPTIONS_INIT {\
  CUDARING_MEMORY_AUTO, CUDARING_SYNC_TIMELINE, CUDARING_DEFAULT_MAX_SLOTS, \
  CUDARING_DEFAULT_ALLOW_LOSSLESS, CUDARING_DEFAULT_PERMISSIONS, 0, 0}
/* clang-format on */

/** Makes a producer, which starts to listen. It replaces a socket on which nobody listens.
 * @param address The path of the socket. Missing folders are made.
 * @param options NULL for the defaults.
 * @param[out] producer The new handle. NULL after a failure.
 * @retval CUDARING_OK
 * @retval CUDARING_ERROR_ADDRESS The address is in use, is not a socket, or is in a folder that
 *     this user cannot write.
 * @retval CUDARING_ERROR_INVALID_ARGUMENT The address is empty, `max_slots` is under 10,
 *     `permissions` is over 0777, or an option is none of its constants.
 * @retval CUDARING_ERROR_LIMIT The address or `max_slots` is over its limit.
 * @retval CUDARING_ERROR_NO_GPU The ring is to be in CUDA memory, and there is no such GPU or it
 *     cannot share memory. */
cudaring_status cudaring_producer_create(const char* address,
                                         const cudaring_producer_options* options,
                                         cudaring_producer** producer);

/** Finishes its GPU work and frees the handle, which may be NULL. It waits for no consumer: they
 * drain their queues, then see the end. No other call on the producer may be running. */
void cudaring_producer_destroy(cudaring_producer* producer);

/** Waits until at least `count` consumers are connected.
 * @retval CUDARING_OK, CUDARING_TIMEOUT
 * @retval CUDARING_INTERRUPTED Also once the producer has been aborted or has failed.
 * @retval CUDARING_ERROR_LIMIT `count` is over 256. */
cudaring_status cudaring_producer_wait_for_consumers(cudaring_producer* producer, uint32_t count,
                                                     int64_t timeout_ns);

/** Gets a slot to write a frame into. It waits for no consumer.
 * @param format GStreamer's name for the pixel format, such as "NV12".
 * @param width, height In pixels.
 * @param stream The stream that will write the slot. Consumers read after its work has ended.
 * @param[out] slot The slot, for cudaring_slot_release() to free. NULL unless CUDARING_OK.
 * @retval CUDARING_OK, CUDARING_NO_SLOT
 * @retval CUDARING_ERROR_INVALID_ARGUMENT The format is unknown, or the width or height is 0.
 * @retval CUDARING_ERROR_LIMIT The width or height is over 16384.
 * @retval CUDARING_ERROR_OUT_OF_RESOURCES Memory is short, and the ring has no slot at all.
 * @retval CUDARING_ERROR_CLOSED The producer has been aborted. */
cudaring_status cudaring_producer_acquire(cudaring_producer* producer, const char* format,
                                          uint32_t width, uint32_t height, cudaring_stream stream,
                                          cudaring_slot** slot);

/** Offers a slot to every consumer, ordered after the work pending on the slot's stream. It waits
 * until each lossless consumer has room, and with CUDARING_SYNC_STREAM for that stream too.
 * @param slot It still has to be released afterwards.
 * @param info Is copied, with what it points to. NULL for the defaults.
 * @param timeout_ns How long to wait for lossless consumers.
 * @retval CUDARING_OK Even with no consumer.
 * @retval CUDARING_TIMEOUT, CUDARING_INTERRUPTED The frame was not published.
 * @retval CUDARING_NO_SLOT The frame was dropped, because its origin is an unfinished frame.
 * @retval CUDARING_ERROR_INVALID_ARGUMENT The slot is another producer's.
 * @retval CUDARING_ERROR_LIMIT The caps are over 64 KiB, or the metadata is over 1 MiB.
 * @retval CUDARING_ERROR_CLOSED The producer has been aborted. */
cudaring_status cudaring_producer_publish(cudaring_producer* producer, const cudaring_slot* slot,
                                          const cudaring_frame_info* info, int64_t timeout_ns);

/** Ends the stream, and waits until each lossless consumer has taken its last frame. Publishing
 * again resumes the stream.
 * @retval CUDARING_OK, CUDARING_TIMEOUT, CUDARING_INTERRUPTED The stream has ended in each case.
 * @retval CUDARING_ERROR_CLOSED The producer has been aborted. */
cudaring_status cudaring_producer_finish(cudaring_producer* producer, int64_t timeout_ns);

/** Stops as a failure: consumers see a lost producer. The handle still has to be destroyed.
 * @param reason What consumers are told, or NULL.
 * @return CUDARING_OK. */
cudaring_status cudaring_producer_abort(cudaring_producer* producer, const char* reason);

/** What the consumers want, which is always CUDARING_DEMAND_ALL without `on_demand`.
 * @param[out] demand A CUDARING_DEMAND_ value.
 * @return CUDARING_OK. */
cudaring_status cudaring_producer_get_demand(const cudaring_producer* producer, int32_t* demand);

/** Counts a frame that comes while the demand is not for all, so that the stats show a live source.
 * @return CUDARING_OK. */
cudaring_status cudaring_producer_count_undemanded(cudaring_producer* producer,
                                                   int64_t capture_time_ns);

/** Reports the status of the frames' source, such as a camera, in the producer's stats.
 * @param state A word of up to 64 bytes. "live" means that all is well.
 * @param error Unless NULL or empty, it is counted and replaces the previous error.
 * @retval CUDARING_OK, CUDARING_ERROR_LIMIT */
cudaring_status cudaring_producer_report_source(cudaring_producer* producer, const char* state,
                                                const char* error);

/** From any thread: while `interrupted` is not 0, waits return CUDARING_INTERRUPTED. */
void cudaring_producer_set_interrupted(cudaring_producer* producer, int interrupted);

/** Fills `layout` with where the slot's planes lie.
 * @return CUDARING_OK. */
cudaring_status cudaring_slot_get_layout(const cudaring_slot* slot, cudaring_layout* layout);

/** The start of the pixels, which may be written until they are published. NULL for NULL, and in a
 * forked child. */
void* cudaring_slot_pixels(const cudaring_slot* slot);

/** Frees the handle, which may be NULL. An unpublished slot must have no GPU work pending. */
void cudaring_slot_release(cudaring_slot* slot);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
