/* Tensors in C. A tensor is shared as a frame. See tensor.hpp for details.
 *
 * A call that fails gives a negative status, as in cudaring.h. */
#ifndef CUDARING_TENSOR_H
#define CUDARING_TENSOR_H

#include "cudaring/cudaring.h"

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

#define CUDARING_MAX_RANK 8

/** A compact tensor in row-major order, of up to 4 GiB. */
typedef struct cudaring_tensor_type {
  uint8_t code; /**< These three are DLPack's DLDataType. */
  uint8_t bits;
  uint16_t lanes;
  uint64_t rank;
  int64_t shape[CUDARING_MAX_RANK];
} cudaring_tensor_type;

/* clang-format off */
#define CUDARING_TENSOR_TYPE_INIT {1, 8, 1, 0, {0}}
/* clang-format on */

/** Says which tensor a frame holds. cudaring_frame_read_on() gives its first element.
 * @retval CUDARING_OK
 * @retval CUDARING_ERROR_INVALID_ARGUMENT The frame holds a picture. */
cudaring_status cudaring_frame_get_tensor(const cudaring_frame* frame, cudaring_tensor_type* type);

/** Like cudaring_producer_acquire(), for a tensor. cudaring_slot_pixels() is its first element, and
 * cudaring_producer_publish() gives it its caps.
 * @retval CUDARING_ERROR_LIMIT The rank or the size is over its limit.
 * @retval CUDARING_ERROR_INVALID_ARGUMENT A dimension is negative, or `bits` or `lanes` is 0. */
cudaring_status cudaring_producer_acquire_tensor(cudaring_producer* producer,
                                                 const cudaring_tensor_type* type,
                                                 cudaring_stream stream, cudaring_slot** slot);

/** Copies a tensor into a slot, and publishes the slot. It returns the statuses of
 * cudaring_producer_acquire_tensor() and cudaring_producer_publish().
 * @param memory Where `data` is: CUDARING_MEMORY_HOST or CUDARING_MEMORY_CUDA.
 * @param stream For CUDA memory. The copy runs in order on this stream, and `data` has to stay
 *     valid until the copy has run. */
cudaring_status cudaring_producer_publish_tensor(cudaring_producer* producer,
                                                 const cudaring_tensor_type* type, const void* data,
                                                 int32_t memory, cudaring_stream stream,
                                                 const cudaring_frame_info* info,
                                                 int64_t timeout_ns);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
