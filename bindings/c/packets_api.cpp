#include "bindings/c/boundary.hpp"
#include "cudaring/packets.hpp"

using namespace cudaring;
using namespace cudaring::c;

struct cudaring_packet_consumer : PacketConsumer {
  using PacketConsumer::PacketConsumer;
};

struct cudaring_packet_producer : PacketProducer {
  using PacketProducer::PacketProducer;
};

// Packets.

cudaring_status cudaring_packet_get_info(const cudaring_packet* packet,
                                         cudaring_packet_info* info) {
  return guarded([&] {
    const Packet& source = required(packet, "packet").packet;
    const FrameInfo& said = source.info();
    required(info, "info") = {.keyframe = source.keyframe(),
                              .data = source.data().data(),
                              .size = source.data().size(),
                              .pts_ns = said.pts_ns,
                              .dts_ns = said.dts_ns,
                              .duration_ns = said.duration_ns,
                              .capture_time_ns = said.capture_time_ns,
                              .present_time_ns = said.present_time_ns,
                              .caps = packet->caps.c_str(),
                              .metadata = packet->metadata.data(),
                              .metadata_size = packet->metadata.size(),
                              .origin_stream_id = said.origin.stream_id,
                              .origin_sequence = said.origin.sequence,
                              .sequence = source.sequence(),
                              .stream_id = source.stream_id(),
                              .dropped_before = source.dropped_before(),
                              .publish_time_ns = source.publish_time_ns(),
                              .width = source.width(),
                              .height = source.height()};
  });
}

void cudaring_packet_release(cudaring_packet* packet) {
  delete packet;
}

// Consumers.

cudaring_status cudaring_packet_consumer_create(const char* address,
                                                const cudaring_packet_consumer_options* options,
                                                cudaring_packet_consumer** consumer) {
  return guarded([&] {
    required(consumer, "consumer") = nullptr;
    const auto given = or_defaults(options, CUDARING_PACKET_CONSUMER_OPTIONS_INIT);
    *consumer = new cudaring_packet_consumer(PacketConsumerOptions{
        .address = &required(address, "address"),
        .name = given.name ? given.name : "",
        .rewind = Timeout(given.rewind_ns),
        .duration = Timeout(given.duration_ns),
        .delivery = enumerated(given.delivery, Delivery::lossless, "delivery"),
        .connection_timeout = timeout_of(given.connection_timeout_ns),
        .reconnect = enumerated(given.reconnect, Reconnect::always, "reconnect"),
        .start_ns = given.start_ns});
  });
}

void cudaring_packet_consumer_destroy(cudaring_packet_consumer* consumer) {
  delete consumer;
}

cudaring_status cudaring_packet_consumer_next(cudaring_packet_consumer* consumer,
                                              int64_t timeout_ns, cudaring_packet** packet) {
  return guarded([&] {
    required(packet, "packet") = nullptr;
    Packet next;
    const Status status = required(consumer, "consumer").next(next, timeout_of(timeout_ns));
    if (status == Status::ok) *packet = new cudaring_packet{std::move(next)};
    return status;
  });
}

cudaring_status cudaring_packet_consumer_skip_to_keyframe(cudaring_packet_consumer* consumer) {
  return guarded([&] { required(consumer, "consumer").skip_to_keyframe(); });
}

int cudaring_packet_consumer_fd(cudaring_packet_consumer* consumer) {
  int fd = -1;
  guarded([&] { fd = required(consumer, "consumer").fd(); });
  return fd;
}

cudaring_status cudaring_packet_consumer_leave(cudaring_packet_consumer* consumer) {
  return guarded([&] { required(consumer, "consumer").leave(); });
}

void cudaring_packet_consumer_set_interrupted(cudaring_packet_consumer* consumer, int interrupted) {
  guarded([&] { set_interrupted(required(consumer, "consumer"), interrupted); });
}

cudaring_status cudaring_packet_consumer_get_stats(const cudaring_packet_consumer* consumer,
                                                   cudaring_consumer_stats* stats) {
  return guarded([&] { write_stats(stats, required(consumer, "consumer").stats()); });
}

// Producers.

cudaring_status cudaring_packet_producer_create(const char* address,
                                                const cudaring_packet_producer_options* options,
                                                cudaring_packet_producer** producer) {
  return guarded([&] {
    required(producer, "producer") = nullptr;
    const auto given = or_defaults(options, CUDARING_PACKET_PRODUCER_OPTIONS_INIT);
    *producer = new cudaring_packet_producer(
        PacketProducerOptions{.address = &required(address, "address"),
                              .caps = given.caps ? given.caps : "",
                              .history = Timeout(given.history_ns),
                              .max_bytes = given.max_bytes,
                              .allow_lossless = given.allow_lossless != 0,
                              .permissions = given.permissions});
  });
}

void cudaring_packet_producer_destroy(cudaring_packet_producer* producer) {
  delete producer;
}

cudaring_status cudaring_packet_producer_publish(cudaring_packet_producer* producer,
                                                 const cudaring_packet_info* packet,
                                                 int64_t timeout_ns) {
  return guarded([&] {
    const auto given = required(packet, "packet");
    const std::vector<std::byte> metadata = metadata_at(given.metadata, given.metadata_size);
    const FrameInfo info{.pts_ns = given.pts_ns,
                         .dts_ns = given.dts_ns,
                         .duration_ns = given.duration_ns,
                         .capture_time_ns = given.capture_time_ns,
                         .present_time_ns = given.present_time_ns,
                         .caps = given.caps ? given.caps : "",
                         .metadata = metadata,
                         .origin = {given.origin_stream_id, given.origin_sequence}};
    return required(producer, "producer")
        .publish(bytes_at(given.data, given.size, "data"), given.keyframe != 0, info,
                 timeout_of(timeout_ns));
  });
}

cudaring_status cudaring_packet_producer_wait_for_consumers(cudaring_packet_producer* producer,
                                                            uint32_t count, int64_t timeout_ns) {
  return guarded([&] {
    return required(producer, "producer").wait_for_consumers(count, timeout_of(timeout_ns));
  });
}

cudaring_status cudaring_packet_producer_finish(cudaring_packet_producer* producer,
                                                int64_t timeout_ns) {
  return guarded([&] { return required(producer, "producer").finish(timeout_of(timeout_ns)); });
}

cudaring_status cudaring_packet_producer_abort(cudaring_packet_producer* producer,
                                               const char* reason) {
  return guarded([&] { required(producer, "producer").abort(reason ? reason : ""); });
}

cudaring_status cudaring_packet_producer_report_source(cudaring_packet_producer* producer,
                                                       const char* state, const char* error) {
  return guarded([&] {
    required(producer, "producer").report_source(&required(state, "state"), error ? error : "");
  });
}

void cudaring_packet_producer_set_interrupted(cudaring_packet_producer* producer, int interrupted) {
  guarded([&] { set_interrupted(required(producer, "producer"), interrupted); });
}
