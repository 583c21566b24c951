/* Rings of packets in C: compressed video, audio, or any other stream of bytes, with a history.
 *
 * packets.hpp says what each option means. A call with no comment here behaves like its counterpart
 * in cudaring.h. A call that fails gives a negative status, and sets its result to NULL. */
#ifndef CUDARING_PACKETS_H
#define CUDARING_PACKETS_H

#include "cudaring/cudaring.h"

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef struct cudaring_packet cudaring_packet;
typedef struct cudaring_packet_consumer cudaring_packet_consumer;
typedef struct cudaring_packet_producer cudaring_packet_producer;

/** A packet's data and description. The pointers are valid until the packet is released. */
typedef struct cudaring_packet_info {
  /* The producer sets these. */
  int32_t keyframe; /**< Not 0 if a consumer can start with it. */
  const void* data;
  size_t size;
  int64_t pts_ns;
  int64_t dts_ns;
  int64_t duration_ns;
  int64_t capture_time_ns; /**< CLOCK_MONOTONIC. By default the time of publication. */
  int64_t present_time_ns; /**< The CLOCK_MONOTONIC time of the PTS, or else of the DTS. */
  const char* caps;        /**< GStreamer caps. By default the previous packet's. */
  const void* metadata;
  size_t metadata_size;
  uint64_t origin_stream_id; /**< With the next, the frame that it was made from. Or 0. */
  uint64_t origin_sequence;

  /* The library sets these, and ignores them when it publishes. */
  uint64_t sequence;
  uint64_t stream_id;
  uint64_t dropped_before;
  int64_t publish_time_ns;
  uint32_t width; /**< With the next, the picture's size in the caps. Or 0. */
  uint32_t height;
} cudaring_packet_info;

typedef struct cudaring_packet_producer_options {
  int32_t allow_lossless;
  const char* caps; /**< GStreamer caps, or NULL for plain bytes. */
  int64_t history_ns;
  uint64_t max_bytes;
  uint32_t permissions; /**< The mode of the socket. */
} cudaring_packet_producer_options;

typedef struct cudaring_packet_consumer_options {
  int32_t delivery; /**< CUDARING_DELIVERY_DROP_OLDEST or CUDARING_DELIVERY_LOSSLESS. */
  const char* name;
  int64_t rewind_ns;
  int64_t duration_ns; /**< 0 is no limit. */
  int64_t connection_timeout_ns;
  int32_t reconnect; /**< A CUDARING_RECONNECT_ value. */
  int64_t start_ns;  /**< In place of `rewind_ns`, or CUDARING_NO_TIME. */
} cudaring_packet_consumer_options;

/* clang-format off */
#define CUDARING_PACKET_INFO_INIT {1, NULL, 0, CUDARING_NO_TIME, \
  CUDARING_NO_TIME, CUDARING_NO_TIME, CUDARING_NO_TIME, CUDARING_NO_TIME, NULL, NULL, 0, 0, 0, \
  0, 0, 0, 0, 0, 0}
#define CUDARING_PACKET_PRODUCER_OPTIONS_INIT {\
  CUDARING_DEFAULT_ALLOW_LOSSLESS, NULL, 0, CUDARING_DEFAULT_MAX_BYTES, \
  CUDARING_DEFAULT_PERMISSIONS}
#define CUDARING_PACKET_CONSUMER_OPTIONS_INIT {\
  CUDARING_DELIVERY_DROP_OLDEST, NULL, 0, 0, CUDARING_DEFAULT_CONNECTION_TIMEOUT_NS, \
  CUDARING_RECONNECT_AUTO, CUDARING_NO_TIME}
/* clang-format on */

/* Packets. A packet stays valid after its consumer is destroyed. */

cudaring_status cudaring_packet_get_info(const cudaring_packet* packet, cudaring_packet_info* info);

/** Frees the handle, which may be NULL. */
void cudaring_packet_release(cudaring_packet* packet);

/* Consumers */

cudaring_status cudaring_packet_consumer_create(const char* address,
                                                const cudaring_packet_consumer_options* options,
                                                cudaring_packet_consumer** consumer);
void cudaring_packet_consumer_destroy(cudaring_packet_consumer* consumer);

/** Waits for the next packet.
 * @param[out] packet For cudaring_packet_release() to free. NULL unless CUDARING_OK.
 * @return As cudaring_consumer_next(). CUDARING_ENDED also comes once `duration_ns` is over, and a
 *     ring of frames gives CUDARING_ERROR_INCOMPATIBLE. */
cudaring_status cudaring_packet_consumer_next(cudaring_packet_consumer* consumer,
                                              int64_t timeout_ns, cudaring_packet** packet);

/** Call it after discarding a packet. The next packet delivered will be a keyframe. */
cudaring_status cudaring_packet_consumer_skip_to_keyframe(cudaring_packet_consumer* consumer);

int cudaring_packet_consumer_fd(cudaring_packet_consumer* consumer);
cudaring_status cudaring_packet_consumer_leave(cudaring_packet_consumer* consumer);
void cudaring_packet_consumer_set_interrupted(cudaring_packet_consumer* consumer, int interrupted);
cudaring_status cudaring_packet_consumer_get_stats(const cudaring_packet_consumer* consumer,
                                                   cudaring_consumer_stats* stats);

/* Producers */

cudaring_status cudaring_packet_producer_create(const char* address,
                                                const cudaring_packet_producer_options* options,
                                                cudaring_packet_producer** producer);
void cudaring_packet_producer_destroy(cudaring_packet_producer* producer);

/** Copies a packet into the ring.
 * @param timeout_ns How long to wait for a lossless consumer that is `max_bytes` behind.
 * @retval CUDARING_OK Even with no consumer.
 * @retval CUDARING_TIMEOUT, CUDARING_INTERRUPTED The packet was not published.
 * @retval CUDARING_ERROR_LIMIT The packet is over 16 MiB, the caps over 64 KiB, or the metadata
 *     over 1 MiB.
 * @retval CUDARING_ERROR_CLOSED The producer has been aborted. */
cudaring_status cudaring_packet_producer_publish(cudaring_packet_producer* producer,
                                                 const cudaring_packet_info* packet,
                                                 int64_t timeout_ns);

cudaring_status cudaring_packet_producer_wait_for_consumers(cudaring_packet_producer* producer,
                                                            uint32_t count, int64_t timeout_ns);
cudaring_status cudaring_packet_producer_finish(cudaring_packet_producer* producer,
                                                int64_t timeout_ns);
cudaring_status cudaring_packet_producer_abort(cudaring_packet_producer* producer,
                                               const char* reason);
cudaring_status cudaring_packet_producer_report_source(cudaring_packet_producer* producer,
                                                       const char* state, const char* error);
void cudaring_packet_producer_set_interrupted(cudaring_packet_producer* producer, int interrupted);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
