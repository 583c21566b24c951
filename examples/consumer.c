/* Prints a line for each frame of a ring, until its producer ends.
 *
 *   cc consumer.c $(pkg-config --cflags --libs cudaring) -o consumer
 *   ./consumer /tmp/camera
 */
#include <cudaring/cudaring.h>
#include <inttypes.h>
#include <stdio.h>

static cudaring_status show(cudaring_frame* frame) {
  cudaring_layout layout = CUDARING_LAYOUT_INIT;
  cudaring_frame_info info = CUDARING_FRAME_INFO_INIT;
  const void* pixels = NULL;

  cudaring_status status = cudaring_frame_get_layout(frame, &layout);
  if (status == CUDARING_OK) status = cudaring_frame_get_info(frame, &info);
  /* Pass your own stream for NULL, and launch kernels on it: they run after the producer's. */
  if (status == CUDARING_OK) status = cudaring_frame_read_on(frame, NULL, &pixels);
  if (status != CUDARING_OK) return status;

  const uint8_t* plane = (const uint8_t*)pixels + layout.planes[0].offset;
  printf("frame %" PRIu64 ": %s %" PRIu32 "x%" PRIu32 ", ", info.sequence, layout.format,
         layout.width, layout.height);
  if (layout.memory == CUDARING_MEMORY_HOST) {
    printf("first byte %d\n", plane[0]);
  } else {
    printf("on GPU %" PRId32 " at %p\n", layout.device, (const void*)plane);
  }
  return CUDARING_OK;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fputs("Usage: consumer ADDRESS\n", stderr);
    return 2;
  }
  cudaring_consumer_options options = CUDARING_CONSUMER_OPTIONS_INIT;
  options.delivery = CUDARING_DELIVERY_LOSSLESS;

  cudaring_consumer* consumer = NULL;
  cudaring_status status = cudaring_consumer_create(argv[1], &options, &consumer);
  while (status == CUDARING_OK) {
    cudaring_frame* frame = NULL;
    status = cudaring_consumer_next(consumer, CUDARING_FOREVER, &frame);
    if (status == CUDARING_OK) status = show(frame);
    cudaring_frame_release(frame);
  }
  if (status < 0) fprintf(stderr, "%s\n", cudaring_last_error());
  cudaring_consumer_destroy(consumer);
  return status == CUDARING_ENDED ? 0 : 1;
}
