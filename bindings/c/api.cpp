#include <sstream>

#include "bindings/c/boundary.hpp"
#include "cudaring/cudaring.hpp"

using namespace cudaring;
using namespace cudaring::c;

struct cudaring_consumer {
  Consumer consumer;
};

namespace {

// The constants are the C++ values, so that a cast converts them.
static_assert(CUDARING_NO_SLOT == int(Status::dropped) && CUDARING_ENDED == int(Status::ended));
static_assert(CUDARING_ERROR_CLOSED == -int(ErrorCode::closed));
static_assert(CUDARING_MEMORY_CUDA == int(Memory::cuda));
static_assert(CUDARING_SYNC_STREAM == int(SyncMode::stream));
static_assert(CUDARING_DELIVERY_LOSSLESS == int(Delivery::lossless));
static_assert(CUDARING_RECONNECT_ALWAYS == int(Reconnect::always));
static_assert(CUDARING_PROGRESS_UNFINISHED == int(Progress::unfinished));
static_assert(CUDARING_DEMAND_ALL == int(Demand::all));
static_assert(CUDARING_MAX_PLANES == limits::planes && CUDARING_NO_TIME == no_time);
static_assert(sizeof cudaring_layout::format > limits::format_bytes);

cudaring_layout layout_for_c(const Layout& layout, int device) {
  cudaring_layout result{.width = layout.width,
                         .height = layout.height,
                         .plane_count = static_cast<uint32_t>(layout.planes.size()),
                         .memory = device < 0 ? CUDARING_MEMORY_HOST : CUDARING_MEMORY_CUDA,
                         .device = device};
  layout.format.copy(result.format, limits::format_bytes);
  std::ranges::transform(layout.planes, result.planes, [](const Plane& plane) {
    return cudaring_plane{plane.offset, plane.stride, plane.row_bytes, plane.rows};
  });
  return result;
}

/// Reads "name=value,name=value". Each value gets the type that its name has in `known`.
Fields parse_options(const std::string& text, const Fields& known) {
  Fields options;
  std::istringstream list(text);
  for (std::string name, value; std::getline(list >> std::ws, name, '='); value.clear()) {
    std::getline(list, value, ',');
    const Value* const model = known.find(name);
    if (!model || std::holds_alternative<std::string>(*model)) {
      options.set(name, value);
    } else if (std::holds_alternative<bool>(*model)) {
      const bool is_on = value == "true" || value == "1";
      if (!is_on && value != "false" && value != "0")
        fail(ErrorCode::invalid_argument, "{} is true or false, and not \"{}\"", name, value);
      options.set(name, is_on);
    } else if (double real = 0; std::holds_alternative<double>(*model) &&
                                (std::istringstream(value) >> real).rdstate() == std::ios::eofbit) {
      options.set(name, real);
    } else if (int64_t number = 0;
               (std::istringstream(value) >> number).rdstate() == std::ios::eofbit) {
      options.set(name, number);
    } else {
      fail(ErrorCode::invalid_argument, "{} cannot be \"{}\"", name, value);
    }
  }
  return options;
}

}  // namespace

const char* cudaring_version() {
  return CUDARING_VERSION;
}

const char* cudaring_status_string(cudaring_status status) {
  switch (status) {
    case CUDARING_OK: return "ok";
    case CUDARING_TIMEOUT: return "timed out";
    case CUDARING_INTERRUPTED: return "interrupted";
    case CUDARING_ENDED: return "the stream has ended";
    case CUDARING_NO_SLOT: return "no slot is free";
    case CUDARING_ERROR_INVALID_ARGUMENT: return "invalid argument";
    case CUDARING_ERROR_LIMIT: return "over a limit";
    case CUDARING_ERROR_ADDRESS: return "the address cannot be used";
    case CUDARING_ERROR_NO_PRODUCER: return "no producer";
    case CUDARING_ERROR_REFUSED: return "refused by the producer";
    case CUDARING_ERROR_INCOMPATIBLE: return "incompatible release or protocol";
    case CUDARING_ERROR_PROTOCOL: return "the peer broke the protocol";
    case CUDARING_ERROR_PRODUCER_LOST: return "the producer was lost";
    case CUDARING_ERROR_OUT_OF_RESOURCES: return "out of resources";
    case CUDARING_ERROR_NO_GPU: return "no suitable GPU";
    case CUDARING_ERROR_CUDA: return "a CUDA call failed";
    case CUDARING_ERROR_SYSTEM: return "a system call failed";
    case CUDARING_ERROR_CLOSED: return "closed";
    default: return "unknown status";
  }
}

const char* cudaring_last_error() {
  return last_error;
}

// Frames.

cudaring_status cudaring_frame_get_layout(const cudaring_frame* frame, cudaring_layout* layout) {
  return guarded([&] {
    const Frame& source = required(frame, "frame").frame;
    required(layout, "layout") = layout_for_c(source.layout(), source.device());
  });
}

cudaring_status cudaring_frame_get_info(const cudaring_frame* frame, cudaring_frame_info* info) {
  return guarded([&] {
    const Frame& source = required(frame, "frame").frame;
    const FrameInfo& said = source.info();
    required(info, "info") = {.progress = static_cast<int32_t>(source.progress()),
                              .sequence = source.sequence(),
                              .stream_id = source.stream_id(),
                              .dropped_before = source.dropped_before(),
                              .publish_time_ns = source.publish_time_ns(),
                              .pts_ns = said.pts_ns,
                              .duration_ns = said.duration_ns,
                              .capture_time_ns = said.capture_time_ns,
                              .caps = frame->caps.c_str(),
                              .metadata = frame->metadata.data(),
                              .metadata_size = frame->metadata.size(),
                              .origin_stream_id = source.origin().stream_id,
                              .origin_sequence = source.origin().sequence,
                              .flags = said.flags,
                              .batched_by = source.batched_by(),
                              .stream_time_ns = said.stream_time_ns,
                              .keyframe = said.keyframe};
  });
}

cudaring_status cudaring_frame_read_on(cudaring_frame* frame, cudaring_stream stream,
                                       const void** pixels) {
  return guarded([&] {
    required(pixels, "pixels") = nullptr;
    *pixels = required(frame, "frame").frame.read_on(stream);
  });
}

void cudaring_frame_release(cudaring_frame* frame) {
  delete frame;
}

// Consumers.

cudaring_status cudaring_consumer_create(const char* address,
                                         const cudaring_consumer_options* options,
                                         cudaring_consumer** consumer) {
  return guarded([&] {
    required(consumer, "consumer") = nullptr;
    const auto given = or_defaults(options, CUDARING_CONSUMER_OPTIONS_INIT);
    ConsumerOptions converted;
    converted.address = &required(address, "address");
    converted.name = given.name ? given.name : "";
    converted.delivery = enumerated(given.delivery, Delivery::lossless, "delivery");
    converted.buffer_size = given.buffer_size;
    converted.max_held = given.max_held;
    converted.connection_timeout = timeout_of(given.connection_timeout_ns);
    converted.reconnect = enumerated(given.reconnect, Reconnect::always, "reconnect");
    converted.busy_poll = std::chrono::microseconds(given.busy_poll_us);
    converted.require_gpu = given.require_gpu != 0;
    converted.device = given.device;
    converted.join = enumerated(given.join, Join::last, "join");
    converted.max_fps = given.max_fps;
    converted.keyframes_only = given.keyframes_only != 0;
    converted.rewind = Timeout(given.rewind_ns);
    converted.start_ns = given.start_ns;
    converted.duration = Timeout(given.duration_ns);
    const Fields more = parse_options(given.more ? given.more : "", to_fields(converted));
    *consumer = new cudaring_consumer{Consumer(std::move(converted), more)};
  });
}

void cudaring_consumer_destroy(cudaring_consumer* consumer) {
  delete consumer;
}

cudaring_status cudaring_consumer_next(cudaring_consumer* consumer, int64_t timeout_ns,
                                       cudaring_frame** frame) {
  return guarded([&] {
    required(frame, "frame") = nullptr;
    Frame next;
    const Status status =
        required(consumer, "consumer").consumer.next(next, timeout_of(timeout_ns));
    if (status == Status::ok) *frame = new cudaring_frame(std::make_shared<Frame>(std::move(next)));
    return status;
  });
}

int cudaring_consumer_fd(cudaring_consumer* consumer) {
  int fd = -1;
  guarded([&] { fd = required(consumer, "consumer").consumer.fd(); });
  return fd;
}

cudaring_status cudaring_consumer_leave(cudaring_consumer* consumer) {
  return guarded([&] { required(consumer, "consumer").consumer.leave(); });
}

void cudaring_consumer_set_interrupted(cudaring_consumer* consumer, int interrupted) {
  guarded([&] { set_interrupted(required(consumer, "consumer").consumer, interrupted); });
}

cudaring_status cudaring_consumer_get_stats(const cudaring_consumer* consumer,
                                            cudaring_consumer_stats* stats) {
  return guarded([&] { write_stats(stats, required(consumer, "consumer").consumer.stats()); });
}

cudaring_status cudaring_frame_at(const char* address, int64_t capture_time_ns, int64_t timeout_ns,
                                  cudaring_frame** frame) {
  return guarded([&] {
    required(frame, "frame") = nullptr;
    Frame found = frame_at(&required(address, "address"), capture_time_ns, timeout_of(timeout_ns));
    *frame = new cudaring_frame(std::make_shared<Frame>(std::move(found)));
  });
}

// Producers.

cudaring_status cudaring_producer_create(const char* address,
                                         const cudaring_producer_options* options,
                                         cudaring_producer** producer) {
  return guarded([&] {
    required(producer, "producer") = nullptr;
    const auto given = or_defaults(options, CUDARING_PRODUCER_OPTIONS_INIT);
    ProducerOptions converted;
    converted.address = &required(address, "address");
    if (given.memory != CUDARING_MEMORY_AUTO) {
      converted.memory = enumerated(given.memory, Memory::cuda, "memory");
    }
    converted.sync_mode = enumerated(given.sync_mode, SyncMode::stream, "sync_mode");
    converted.max_slots = given.max_slots;
    converted.allow_lossless = given.allow_lossless != 0;
    converted.permissions = given.permissions;
    converted.on_demand = given.on_demand != 0;
    converted.device = given.device;
    *producer = new cudaring_producer{Producer(std::move(converted))};
  });
}

void cudaring_producer_destroy(cudaring_producer* producer) {
  delete producer;
}

cudaring_status cudaring_producer_wait_for_consumers(cudaring_producer* producer, uint32_t count,
                                                     int64_t timeout_ns) {
  return guarded([&] {
    return required(producer, "producer")
        .producer.wait_for_consumers(count, timeout_of(timeout_ns));
  });
}

cudaring_status cudaring_producer_acquire(cudaring_producer* producer, const char* format,
                                          uint32_t width, uint32_t height, cudaring_stream stream,
                                          cudaring_slot** slot) {
  return guarded([&] {
    required(slot, "slot") = nullptr;
    Producer& lender = required(producer, "producer").producer;
    const Layout layout = make_layout(&required(format, "format"), width, height, lender.memory());
    std::optional<Slot> lent = lender.acquire(layout, stream);
    if (!lent) return Status::dropped;
    *slot = new cudaring_slot{std::move(*lent), stream, lender.device()};
    return Status::ok;
  });
}

cudaring_status cudaring_producer_publish(cudaring_producer* producer, const cudaring_slot* slot,
                                          const cudaring_frame_info* info, int64_t timeout_ns) {
  return guarded([&] {
    GivenDescription given(info);
    const cudaring_slot& written = required(slot, "slot");
    if (written.regions)
      given.info.metadata = given.metadata = with_regions(given.metadata, *written.regions);
    return required(producer, "producer")
        .producer.publish(written.slot, given.info, written.stream, timeout_of(timeout_ns));
  });
}

cudaring_status cudaring_producer_finish(cudaring_producer* producer, int64_t timeout_ns) {
  return guarded(
      [&] { return required(producer, "producer").producer.finish(timeout_of(timeout_ns)); });
}

cudaring_status cudaring_producer_abort(cudaring_producer* producer, const char* reason) {
  return guarded([&] { required(producer, "producer").producer.abort(reason ? reason : ""); });
}

cudaring_status cudaring_producer_get_demand(const cudaring_producer* producer, int32_t* demand) {
  return guarded([&] {
    required(demand, "demand") = int32_t(required(producer, "producer").producer.demand());
  });
}

cudaring_status cudaring_producer_count_undemanded(cudaring_producer* producer,
                                                   int64_t capture_time_ns) {
  return guarded(
      [&] { required(producer, "producer").producer.count_undemanded(capture_time_ns); });
}

cudaring_status cudaring_producer_report_source(cudaring_producer* producer, const char* state,
                                                const char* error) {
  return guarded([&] {
    required(producer, "producer")
        .producer.report_source(&required(state, "state"), error ? error : "");
  });
}

void cudaring_producer_set_interrupted(cudaring_producer* producer, int interrupted) {
  guarded([&] { set_interrupted(required(producer, "producer").producer, interrupted); });
}

cudaring_status cudaring_slot_get_layout(const cudaring_slot* slot, cudaring_layout* layout) {
  return guarded([&] {
    const cudaring_slot& source = required(slot, "slot");
    required(layout, "layout") = layout_for_c(source.slot.layout(), source.device);
  });
}

void* cudaring_slot_pixels(const cudaring_slot* slot) {
  void* pixels = nullptr;
  guarded([&] { pixels = required(slot, "slot").slot.data(); });
  return pixels;
}

void cudaring_slot_release(cudaring_slot* slot) {
  delete slot;
}
