/* The C API from C. Usage: c-api-test CASE ADDRESS. With no argument it lists the cases. */
#define _POSIX_C_SOURCE 200809L

#include <cudaring/batch.h>
#include <cudaring/cudaring.h>
#include <cudaring/packets.h>
#include <cudaring/regions.h>
#include <cudaring/results.h>
#include <cudaring/tensor.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check((condition), #condition, __LINE__)
#define OK(call) CHECK((call) == CUDARING_OK)
#define FAILS(call, error, text) \
  CHECK((call) == CUDARING_ERROR_##error && strstr(cudaring_last_error(), (text)))

static const int64_t patience_ns = INT64_C(60000000000);

static const char* address;
static cudaring_producer* producer;
static cudaring_consumer* consumer;
static cudaring_frame* frame;
static cudaring_slot* slot;

static void check(int passed, const char* text, int line) {
  if (passed) return;
  fprintf(stderr, "line %d: %s\nlast error: %s\n", line, text, cudaring_last_error());
  _Exit(1);
}

static void start_producer(void) {
  cudaring_producer_options options = CUDARING_PRODUCER_OPTIONS_INIT;
  options.memory = CUDARING_MEMORY_HOST;
  options.max_slots = 16;
  OK(cudaring_producer_create(address, &options, &producer));
}

static void start_both(const cudaring_consumer_options* options) {
  start_producer();
  OK(cudaring_consumer_create(address, options, &consumer));
  OK(cudaring_producer_wait_for_consumers(producer, 1, patience_ns));
}

/* An NV12 frame whose last chroma byte is 42. */
static cudaring_status publish(const cudaring_frame_info* info, int64_t timeout_ns) {
  cudaring_slot* lent = NULL;
  cudaring_layout layout = CUDARING_LAYOUT_INIT;
  OK(cudaring_producer_acquire(producer, "NV12", 6, 4, NULL, &lent));
  OK(cudaring_slot_get_layout(lent, &layout));
  const cudaring_plane chroma = layout.planes[1];
  ((uint8_t*)cudaring_slot_pixels(lent))[chroma.offset + chroma.stride + chroma.row_bytes - 1] = 42;
  const cudaring_status status = cudaring_producer_publish(producer, lent, info, timeout_ns);
  cudaring_slot_release(lent);
  return status;
}

static void a_frame_crosses_with_its_fields_and_outlives_both_ends(void) {
  start_both(NULL);
  cudaring_frame_info info = CUDARING_FRAME_INFO_INIT;
  info.pts_ns = 5;
  info.duration_ns = 6;
  info.capture_time_ns = 7;
  info.caps = "video/x-raw, format=NV12";
  info.metadata = "a\0b";
  info.metadata_size = 3;
  OK(publish(&info, 0));
  OK(cudaring_consumer_next(consumer, CUDARING_FOREVER, &frame));
  cudaring_consumer_destroy(consumer);
  cudaring_producer_destroy(producer);
  consumer = NULL;
  producer = NULL;

  cudaring_frame_info got = CUDARING_FRAME_INFO_INIT;
  OK(cudaring_frame_get_info(frame, &got));
  CHECK(got.sequence == 1 && got.stream_id != 0 && got.progress == CUDARING_PROGRESS_FINISHED);
  CHECK(got.pts_ns == 5 && got.duration_ns == 6 && got.capture_time_ns == 7);
  CHECK(got.publish_time_ns > 7 && strcmp(got.caps, info.caps) == 0);
  CHECK(got.metadata_size == 3 && memcmp(got.metadata, "a\0b", 3) == 0);

  cudaring_layout layout = CUDARING_LAYOUT_INIT;
  const void* pixels = NULL;
  OK(cudaring_frame_get_layout(frame, &layout));
  OK(cudaring_frame_read_on(frame, NULL, &pixels));
  CHECK(strcmp(layout.format, "NV12") == 0 && layout.width == 6 && layout.height == 4);
  CHECK(layout.plane_count == 2 && layout.memory == CUDARING_MEMORY_HOST && layout.device == -1);
  CHECK(layout.planes[1].offset == 32 && layout.planes[1].stride == 8);
  CHECK(((const uint8_t*)pixels)[32 + 8 + 5] == 42);
}

static void drops_are_counted_and_the_descriptor_polls(void) {
  cudaring_consumer_options options = CUDARING_CONSUMER_OPTIONS_INIT;
  options.delivery = CUDARING_DELIVERY_LATEST;
  start_both(&options);
  struct pollfd ready = {cudaring_consumer_fd(consumer), POLLIN, 0};
  CHECK(cudaring_consumer_next(consumer, 0, &frame) == CUDARING_TIMEOUT && frame == NULL);
  for (int i = 0; i < 3; ++i) OK(publish(NULL, 0));
  while (!frame) {
    CHECK(poll(&ready, 1, 60000) == 1);
    CHECK(cudaring_consumer_next(consumer, 0, &frame) >= 0);
  }
  cudaring_frame_info info = CUDARING_FRAME_INFO_INIT;
  cudaring_consumer_stats stats = CUDARING_CONSUMER_STATS_INIT;
  OK(cudaring_frame_get_info(frame, &info));
  OK(cudaring_consumer_get_stats(consumer, &stats));
  CHECK(info.sequence == 3 && info.dropped_before == 2 && info.pts_ns == CUDARING_NO_TIME);
  CHECK(stats.connected && stats.delivered == 1 && stats.dropped == 2 && stats.held == 1);
}

static void waits_time_out_are_interrupted_and_end(void) {
  cudaring_consumer_options options = CUDARING_CONSUMER_OPTIONS_INIT;
  options.delivery = CUDARING_DELIVERY_LOSSLESS;
  options.buffer_size = 1;
  start_both(&options);
  OK(publish(NULL, 0));
  CHECK(publish(NULL, 1000) == CUDARING_TIMEOUT);
  cudaring_producer_set_interrupted(producer, 1);
  CHECK(publish(NULL, CUDARING_FOREVER) == CUDARING_INTERRUPTED);
  cudaring_producer_set_interrupted(producer, 0);
  CHECK(cudaring_producer_finish(producer, 0) == CUDARING_TIMEOUT);

  cudaring_consumer_set_interrupted(consumer, 1);
  CHECK(cudaring_consumer_next(consumer, CUDARING_FOREVER, &frame) == CUDARING_INTERRUPTED);
  cudaring_consumer_set_interrupted(consumer, 0);
  OK(cudaring_consumer_next(consumer, patience_ns, &frame));
  cudaring_frame_release(frame);
  CHECK(cudaring_consumer_next(consumer, patience_ns, &frame) == CUDARING_ENDED && frame == NULL);
}

static void a_consumer_that_leaves_paces_no_more(void) {
  cudaring_consumer_options options = CUDARING_CONSUMER_OPTIONS_INIT;
  options.delivery = CUDARING_DELIVERY_LOSSLESS;
  start_both(&options);
  OK(cudaring_consumer_leave(consumer));
  for (int i = 0; i < 10; ++i) OK(publish(NULL, patience_ns));
  CHECK(cudaring_consumer_next(consumer, 0, &frame) == CUDARING_ENDED);
}

static void an_abort_is_a_loss_with_its_reason(void) {
  cudaring_consumer_options options = CUDARING_CONSUMER_OPTIONS_INIT;
  options.delivery = CUDARING_DELIVERY_LOSSLESS;
  start_both(&options);
  cudaring_producer_abort(producer, "no signal");
  FAILS(cudaring_consumer_next(consumer, patience_ns, &frame), PRODUCER_LOST, "no signal");
}

static void hoarding_slots_gives_no_slot(void) {
  cudaring_slot* slots[9] = {NULL};
  start_producer();
  for (int i = 0; i < 8; ++i) OK(cudaring_producer_acquire(producer, "RGB", 4, 4, NULL, &slots[i]));
  CHECK(cudaring_producer_acquire(producer, "RGB", 4, 4, NULL, &slots[8]) == CUDARING_NO_SLOT);
  for (int i = 0; i < 9; ++i) cudaring_slot_release(slots[i]);
}

static void failures_have_a_code_and_a_message(void) {
  cudaring_consumer_options options = CUDARING_CONSUMER_OPTIONS_INIT;
  options.delivery = 256;
  FAILS(cudaring_consumer_create(address, &options, &consumer), INVALID_ARGUMENT,
        "delivery is 256");
  FAILS(cudaring_consumer_create(NULL, NULL, &consumer), INVALID_ARGUMENT, "`address` is NULL");
  FAILS(cudaring_consumer_next(NULL, 0, &frame), INVALID_ARGUMENT, "`consumer` is NULL");
  CHECK(consumer == NULL && cudaring_consumer_fd(NULL) == -1 && !cudaring_slot_pixels(NULL));

  options.delivery = CUDARING_DELIVERY_LATEST;
  options.connection_timeout_ns = 1000;
  OK(cudaring_consumer_create(address, &options, &consumer));
  FAILS(cudaring_consumer_next(consumer, patience_ns, &frame), NO_PRODUCER, address);

  start_producer();
  cudaring_frame_info info = CUDARING_FRAME_INFO_INIT;
  info.metadata_size = 1;
  FAILS(publish(&info, 0), INVALID_ARGUMENT, "`metadata` is NULL");
  FAILS(cudaring_producer_acquire(producer, "RGB", 16385, 1, NULL, &slot), LIMIT, "16384");
  FAILS(cudaring_producer_acquire(producer, "JPEG", 1, 1, NULL, &slot), INVALID_ARGUMENT, "JPEG");

  for (cudaring_status status = CUDARING_ERROR_CLOSED; status <= CUDARING_NO_SLOT; ++status) {
    CHECK(strcmp(cudaring_status_string(status), cudaring_status_string(99)) != 0);
  }
}

static void options_can_be_given_by_name(void) {
  cudaring_consumer_options options = CUDARING_CONSUMER_OPTIONS_INIT;
  options.more = "max_hold=2";
  FAILS(cudaring_consumer_create(address, &options, &consumer), INCOMPATIBLE, "max_hold");
  options.more = "max_held=2x";
  FAILS(cudaring_consumer_create(address, &options, &consumer), INVALID_ARGUMENT, "2x");
  options.more = "require_gpu=2";
  FAILS(cudaring_consumer_create(address, &options, &consumer), INVALID_ARGUMENT, "true or false");
  options.more = "require_gpu=0, max_held=2, join=last";
  start_producer();
  OK(publish(NULL, 0));
  OK(cudaring_consumer_create(address, &options, &consumer));
  OK(cudaring_consumer_next(consumer, patience_ns, &frame));
}

static void a_producer_on_demand_learns_what_its_consumer_wants(void) {
  cudaring_producer_options on_demand = CUDARING_PRODUCER_OPTIONS_INIT;
  on_demand.memory = CUDARING_MEMORY_HOST;
  on_demand.on_demand = 1;
  OK(cudaring_producer_create(address, &on_demand, &producer));
  int32_t demand = -1;
  OK(cudaring_producer_get_demand(producer, &demand));
  CHECK(demand == CUDARING_DEMAND_NOTHING);

  cudaring_consumer_options options = CUDARING_CONSUMER_OPTIONS_INIT;
  options.keyframes_only = 1;
  options.more = "max_fps=0.5";
  OK(cudaring_consumer_create(address, &options, &consumer));
  OK(cudaring_producer_wait_for_consumers(producer, 1, patience_ns));
  OK(cudaring_producer_get_demand(producer, &demand));
  CHECK(demand == CUDARING_DEMAND_KEYFRAMES);

  cudaring_frame_info info = CUDARING_FRAME_INFO_INIT;
  for (int64_t second = 0; second < 4; ++second) {
    info.capture_time_ns = (INT64_C(1) << 60) + (second * 1000000000);
    info.stream_time_ns = second * 1000000000;
    info.keyframe = second != 0;
    OK(publish(&info, 0));
  }
  for (int64_t second = 1; second < 4; second += 2) {
    cudaring_frame_release(frame);
    OK(cudaring_consumer_next(consumer, patience_ns, &frame));
    OK(cudaring_frame_get_info(frame, &info));
    CHECK(info.stream_time_ns == second * 1000000000 && info.keyframe);
  }
}

static void a_ring_with_no_history_refuses_a_replay(void) {
  start_producer();
  FAILS(cudaring_frame_at(address, 5, patience_ns, &frame), REFUSED, "keeps no history");
  cudaring_consumer_options options = CUDARING_CONSUMER_OPTIONS_INIT;
  options.start_ns = options.rewind_ns = 5;
  FAILS(cudaring_consumer_create(address, &options, &consumer), INVALID_ARGUMENT, "only one");
  options.start_ns = CUDARING_NO_TIME;
  OK(cudaring_consumer_create(address, &options, &consumer));
  FAILS(cudaring_consumer_next(consumer, patience_ns, &frame), REFUSED, "keeps no history");
}

/* A GRAY8 frame of 8x4, whose left half is 10 and whose right half is 200. */
static void publish_halves(void) {
  cudaring_slot* lent = NULL;
  OK(cudaring_producer_acquire(producer, "GRAY8", 8, 4, NULL, &lent));
  for (int i = 0; i < 32; ++i) ((uint8_t*)cudaring_slot_pixels(lent))[i] = i % 8 < 4 ? 10 : 200;
  OK(cudaring_producer_publish(producer, lent, NULL, patience_ns));
  cudaring_slot_release(lent);
}

static void a_lossless_batcher_gives_every_frame_and_ends(void) {
  cudaring_tensor_options tensor = CUDARING_TENSOR_OPTIONS_INIT;
  tensor.width = tensor.height = 4;
  cudaring_batcher_options options = CUDARING_BATCHER_OPTIONS_INIT;
  options.device = CUDARING_DEVICE_HOST;
  options.delivery = CUDARING_DELIVERY_DROP_OLDEST;
  options.max_batch = 2;
  cudaring_batcher* batcher = NULL;
  cudaring_batch* batch = NULL;
  FAILS(cudaring_batcher_create(&address, 1, &tensor, &options, &batcher), INVALID_ARGUMENT,
        "latest or lossless");
  options.delivery = CUDARING_DELIVERY_LOSSLESS;
  options.connection_timeout_ns = 0;
  OK(cudaring_batcher_create(&address, 1, &tensor, &options, &batcher));
  FAILS(cudaring_batcher_next(batcher, patience_ns, NULL, &batch), NO_PRODUCER, address);
  cudaring_batcher_destroy(batcher);

  options.connection_timeout_ns = patience_ns;
  options.keyframes_only = 1;
  cudaring_producer_options on_host = CUDARING_PRODUCER_OPTIONS_INIT;
  on_host.memory = CUDARING_MEMORY_HOST;
  OK(cudaring_producer_create(address, &on_host, &producer));
  OK(cudaring_batcher_create(&address, 1, &tensor, &options, &batcher));
  OK(cudaring_producer_wait_for_consumers(producer, 1, patience_ns));
  for (int i = 0; i < 3; ++i) publish_halves();
  cudaring_slot* skipped = NULL;
  cudaring_frame_info delta = CUDARING_FRAME_INFO_INIT;
  delta.keyframe = 0;
  OK(cudaring_producer_acquire(producer, "GRAY8", 8, 4, NULL, &skipped));
  OK(cudaring_producer_publish(producer, skipped, &delta, patience_ns));
  cudaring_slot_release(skipped);
  cudaring_producer_destroy(producer);
  producer = NULL;
  for (uint64_t rows = 2; rows > 0; --rows) {
    cudaring_batch_info info = CUDARING_BATCH_INFO_INIT;
    OK(cudaring_batcher_next(batcher, patience_ns, NULL, &batch));
    OK(cudaring_batch_get_info(batch, &info));
    CHECK(info.shape[0] == rows);
    cudaring_batch_release(batch);
  }
  CHECK(cudaring_batcher_next(batcher, patience_ns, NULL, &batch) == CUDARING_ENDED && !batch);
  cudaring_batcher_destroy(batcher);
}

static void a_batcher_feeds_a_second_stage(void) {
  cudaring_tensor_options tensor = CUDARING_TENSOR_OPTIONS_INIT;
  tensor.width = tensor.height = 4;
  tensor.dtype = CUDARING_DTYPE_UINT8;
  cudaring_batcher_options options = CUDARING_BATCHER_OPTIONS_INIT;
  options.device = CUDARING_DEVICE_HOST;
  cudaring_batcher* batcher = NULL;
  cudaring_batch* batch = NULL;
  start_producer();
  OK(cudaring_batcher_create(&address, 1, &tensor, &options, &batcher));
  OK(cudaring_producer_wait_for_consumers(producer, 1, patience_ns));
  CHECK(cudaring_batcher_next(batcher, 0, NULL, &batch) == CUDARING_TIMEOUT && !batch);
  publish_halves();
  struct pollfd readable = {cudaring_batcher_fd(batcher), POLLIN, 0};
  CHECK(poll(&readable, 1, 60000) == 1);
  OK(cudaring_batcher_next(batcher, patience_ns, NULL, &batch));

  cudaring_batch_info info = CUDARING_BATCH_INFO_INIT;
  void* values = NULL;
  OK(cudaring_batch_get_info(batch, &info));
  OK(cudaring_batch_read_on(batch, NULL, &values));
  CHECK(info.shape[0] == 1 && info.shape[1] == 3 && info.device == CUDARING_DEVICE_HOST);
  CHECK(memcmp(values, (uint8_t[]){114, 114, 114, 114, 10, 10, 200, 200}, 8) == 0);
  float box[] = {2, 1, 4, 3};
  OK(cudaring_batch_to_source(batch, 0, box, 1));
  CHECK(box[0] == 4 && box[1] == 0 && box[2] == 8 && box[3] == 4);

  cudaring_frame* source = NULL;
  const char* ring = NULL;
  OK(cudaring_batch_get_frame(batch, 0, &source, &ring));
  CHECK(strcmp(ring, address) == 0);
  cudaring_region region = {0, box[0], box[1], box[2] - box[0], box[3] - box[1]};
  uint8_t crops[2][3 * 4 * 4];
  cudaring_out_tensor out = CUDARING_OUT_TENSOR_INIT;
  out.data = crops;
  out.rows = 2;
  cudaring_batch* second = NULL;
  OK(cudaring_to_tensor(&source, 1, &tensor, &region, 1, &out, &second));
  CHECK(crops[0][0] == 200 && crops[0][47] == 200 && crops[1][0] == 114);
  FAILS(cudaring_batch_get_frame(second, 0, NULL, &ring), INVALID_ARGUMENT, "no frame");
  cudaring_batch_release(second);
  region.frame_index = 1;
  FAILS(cudaring_to_tensor(&source, 1, &tensor, &region, 1, NULL, &second), INVALID_ARGUMENT,
        "names frame 1");
  FAILS(cudaring_to_tensor(&source, 1, NULL, NULL, 0, NULL, &second), INVALID_ARGUMENT, "NULL");
  cudaring_batch_release(batch);

  cudaring_ring_stats stats = CUDARING_RING_STATS_INIT;
  OK(cudaring_batcher_get_stats(batcher, 0, &stats));
  CHECK(strcmp(stats.state, "live") == 0 && stats.delivered == 1 &&
        strcmp(stats.address, address) == 0);
  CHECK(cudaring_batcher_get_stats(batcher, 1, &stats) == CUDARING_ENDED);
  cudaring_batcher_set_interrupted(batcher, 1);
  CHECK(cudaring_batcher_next(batcher, CUDARING_FOREVER, NULL, &batch) == CUDARING_INTERRUPTED);
  cudaring_batcher_destroy(batcher);
  FAILS(cudaring_batcher_create_for_folder("", &tensor, NULL, &batcher), INVALID_ARGUMENT,
        "folder");
}

static void a_models_regions_are_published_beside_the_frames(void) {
  cudaring_tensor_options tensor = CUDARING_TENSOR_OPTIONS_INIT;
  tensor.width = tensor.height = 4;
  cudaring_batch* batch = NULL;
  cudaring_frame_info seen = CUDARING_FRAME_INFO_INIT;
  start_both(NULL);
  publish_halves();
  OK(cudaring_consumer_next(consumer, patience_ns, &frame));
  OK(cudaring_frame_get_info(frame, &seen));
  OK(cudaring_to_tensor(&frame, 1, &tensor, NULL, 0, NULL, &batch));

  const float values[] = {2, 1, 4, 3, 0.75F, 1, 9, 2, 1, 4, 3, 0.25F, 0, 8};
  const cudaring_detections row = {values, 2, 7};
  const char* const labels[] = {"dark", "light"};
  const cudaring_region_list* lists = NULL;
  size_t count = 0;
  FAILS(cudaring_batch_to_regions(batch, &row, 0, labels, 2, 0.5, &lists, &count), INVALID_ARGUMENT,
        "the batch has 1");
  OK(cudaring_batch_to_regions(batch, &row, 1, labels, 2, 0.5, &lists, &count));
  CHECK(count == 1 && lists[0].count == 1);

  cudaring_region_producer* found = NULL;
  FAILS(cudaring_region_producer_create("video", NULL, &found), INVALID_ARGUMENT, "camera's own");
  OK(cudaring_region_producer_create("found", NULL, &found));
  OK(cudaring_region_producer_publish_batch(found, batch, lists, count));
  OK(cudaring_region_producer_publish_frame(found, frame, NULL, 0));
  cudaring_batch_release(batch);

  char ring[112];
  snprintf(ring, sizeof ring, "%s.found", address);
  cudaring_packet_consumer_options options = CUDARING_PACKET_CONSUMER_OPTIONS_INIT;
  options.rewind_ns = patience_ns;
  options.reconnect = CUDARING_RECONNECT_NEVER;
  cudaring_packet_consumer* results = NULL;
  cudaring_packet* packet = NULL;
  cudaring_packet_info info = CUDARING_PACKET_INFO_INIT;
  cudaring_detection region;
  OK(cudaring_packet_consumer_create(ring, &options, &results));
  OK(cudaring_packet_consumer_next(results, patience_ns, &packet));
  OK(cudaring_packet_get_info(packet, &info));
  CHECK(info.width == 8 && info.height == 4 && info.capture_time_ns == seen.capture_time_ns);
  CHECK(info.origin_stream_id == seen.stream_id && info.origin_sequence == seen.sequence);
  OK(cudaring_packet_get_region(packet, 0, &region));
  CHECK(strcmp(region.label, "light") == 0 && region.x == 4 && region.height == 4);
  CHECK(region.confidence == 0.75 && region.track_id == 9);
  cudaring_packet_release(packet);
  OK(cudaring_packet_consumer_next(results, patience_ns, &packet));
  CHECK(cudaring_packet_get_region(packet, 0, &region) == CUDARING_ENDED);
  cudaring_packet_release(packet);

  OK(cudaring_region_producer_abort(found, "no weights"));
  FAILS(cudaring_packet_consumer_next(results, patience_ns, &packet), PRODUCER_LOST, "no weights");
  cudaring_packet_consumer_destroy(results);
  cudaring_region_producer_destroy(found);
}

static void packets_cross_from_the_keyframe_rewound_to(void) {
  cudaring_packet_producer_options options = CUDARING_PACKET_PRODUCER_OPTIONS_INIT;
  options.caps = "audio/mpeg";
  options.history_ns = INT64_C(100000000000);
  cudaring_packet_producer* writer = NULL;
  OK(cudaring_packet_producer_create(address, &options, &writer));
  cudaring_packet_info info = CUDARING_PACKET_INFO_INIT;
  info.size = 1;
  FAILS(cudaring_packet_producer_publish(writer, &info, 0), INVALID_ARGUMENT, "data");
  for (int n = 0; n < 6; ++n) {
    info.data = &"abcdef"[n];
    info.keyframe = n % 2 == 0;
    info.pts_ns = n * INT64_C(10000000000);
    OK(cudaring_packet_producer_publish(writer, &info, 0));
  }
  OK(cudaring_packet_producer_finish(writer, 0));

  cudaring_packet_consumer_options asked = CUDARING_PACKET_CONSUMER_OPTIONS_INIT;
  asked.rewind_ns = INT64_C(29000000000);
  cudaring_packet_consumer* reader = NULL;
  OK(cudaring_packet_consumer_create(address, &asked, &reader));
  cudaring_packet* packet = NULL;
  OK(cudaring_packet_consumer_next(reader, CUDARING_FOREVER, &packet));
  OK(cudaring_packet_get_info(packet, &info));
  CHECK(info.size == 1 && *(const char*)info.data == 'c' && info.keyframe && info.sequence == 3);
  CHECK(info.pts_ns == INT64_C(20000000000) && strcmp(info.caps, "audio/mpeg") == 0);
  cudaring_packet_release(packet);

  OK(cudaring_packet_consumer_skip_to_keyframe(reader));
  OK(cudaring_packet_consumer_next(reader, CUDARING_FOREVER, &packet));
  cudaring_packet_release(packet);
  OK(cudaring_packet_consumer_leave(reader));
  CHECK(cudaring_packet_consumer_next(reader, 0, &packet) == CUDARING_ENDED && packet == NULL);
  cudaring_consumer_stats stats = CUDARING_CONSUMER_STATS_INIT;
  OK(cudaring_packet_consumer_get_stats(reader, &stats));
  CHECK(stats.delivered == 2 && stats.dropped == 2 && cudaring_packet_consumer_fd(reader) >= 0);
  cudaring_packet_consumer_destroy(reader);
  OK(cudaring_packet_producer_abort(writer, "done"));
  info = (cudaring_packet_info)CUDARING_PACKET_INFO_INIT; /* It pointed into a released packet. */
  FAILS(cudaring_packet_producer_publish(writer, &info, 0), CLOSED, "closed");
  cudaring_packet_producer_destroy(writer);
}

static void the_last_frame_is_passed_on_with_regions(void) {
  cudaring_frame_info info = CUDARING_FRAME_INFO_INIT;
  info.metadata = "mine";
  info.metadata_size = 4;
  start_producer();
  OK(publish(&info, 0));
  cudaring_consumer_options options = CUDARING_CONSUMER_OPTIONS_INIT;
  options.join = CUDARING_JOIN_LAST;
  OK(cudaring_consumer_create(address, &options, &consumer));
  OK(cudaring_consumer_next(consumer, patience_ns, &frame));

  cudaring_detection region = {"cat", 0.5, 1, 2, 3, 1, 0, 0.75, 0};
  OK(cudaring_producer_publish_frame(producer, frame, &region, 1, 0));
  region.width = -1;
  FAILS(cudaring_producer_publish_frame(producer, frame, &region, 1, 0), INVALID_ARGUMENT,
        "Region 0");
  cudaring_frame_release(frame);
  OK(cudaring_consumer_next(consumer, patience_ns, &frame));
  OK(cudaring_frame_get_region(frame, 0, &region));
  CHECK(strcmp(region.label, "cat") == 0 && region.x == 0.5 && region.width == 2);
  CHECK(region.has_confidence && region.confidence == 0.75 && !region.has_track_id);
  CHECK(cudaring_frame_get_region(frame, 1, &region) == CUDARING_ENDED);
  OK(cudaring_frame_get_info(frame, &info));
  CHECK(info.sequence == 2 && info.origin_sequence == 1 && info.origin_stream_id == info.stream_id);
  CHECK(info.metadata_size == 4 && memcmp(info.metadata, "mine", 4) == 0);
  cudaring_tensor_type type = CUDARING_TENSOR_TYPE_INIT;
  FAILS(cudaring_frame_get_tensor(frame, &type), INVALID_ARGUMENT, "picture");
}

static void a_tensor_crosses_as_a_copy_and_in_place(void) {
  start_both(NULL);
  const float values[] = {1, 2, 3, 4, 5, 6};
  cudaring_tensor_type type = {2, 32, 1, 2, {2, 3}};
  OK(cudaring_producer_publish_tensor(producer, &type, values, CUDARING_MEMORY_HOST, NULL, NULL,
                                      0));
  OK(cudaring_producer_acquire_tensor(producer, &type, NULL, &slot));
  for (int i = 0; i < 6; ++i) ((float*)cudaring_slot_pixels(slot))[i] = values[i];
  OK(cudaring_producer_publish(producer, slot, NULL, 0));
  cudaring_slot_release(slot);
  for (int i = 0; i < 2; ++i) {
    cudaring_frame_release(frame);
    OK(cudaring_consumer_next(consumer, patience_ns, &frame));
    cudaring_tensor_type got = CUDARING_TENSOR_TYPE_INIT;
    const void* data = NULL;
    OK(cudaring_frame_get_tensor(frame, &got));
    OK(cudaring_frame_read_on(frame, NULL, &data));
    CHECK(got.code == type.code && got.bits == type.bits && got.lanes == type.lanes);
    CHECK(got.rank == type.rank && memcmp(got.shape, type.shape, sizeof type.shape) == 0);
    CHECK(((const float*)data)[5] == 6);
  }
  type.rank = 9;
  FAILS(cudaring_producer_acquire_tensor(producer, &type, NULL, &slot), LIMIT, "rank");
}

#define CASE(function) {#function, function}
static const struct {
  const char* name;
  void (*run)(void);
} cases[] = {
    CASE(a_frame_crosses_with_its_fields_and_outlives_both_ends),
    CASE(drops_are_counted_and_the_descriptor_polls),
    CASE(waits_time_out_are_interrupted_and_end),
    CASE(a_consumer_that_leaves_paces_no_more),
    CASE(a_ring_with_no_history_refuses_a_replay),
    CASE(a_producer_on_demand_learns_what_its_consumer_wants),
    CASE(an_abort_is_a_loss_with_its_reason),
    CASE(a_batcher_feeds_a_second_stage),
    CASE(a_lossless_batcher_gives_every_frame_and_ends),
    CASE(a_models_regions_are_published_beside_the_frames),
    CASE(packets_cross_from_the_keyframe_rewound_to),
    CASE(the_last_frame_is_passed_on_with_regions),
    CASE(a_tensor_crosses_as_a_copy_and_in_place),
    CASE(hoarding_slots_gives_no_slot),
    CASE(failures_have_a_code_and_a_message),
    CASE(options_can_be_given_by_name),
};

int main(int argc, char** argv) {
  for (size_t i = 0; i < sizeof cases / sizeof cases[0]; ++i) {
    if (argc != 3) {
      puts(cases[i].name);
    } else if (strcmp(argv[1], cases[i].name) == 0) {
      address = argv[2];
      cases[i].run();
      cudaring_frame_release(frame);
      cudaring_consumer_destroy(consumer);
      cudaring_producer_destroy(producer);
      printf("passed with libcudaring %s\n", cudaring_version());
    }
  }
  return 0;
}
