#include "link/options.hpp"

#include <unistd.h>

#include <cerrno>

#include "link/field_table.hpp"
#include "frames/ledger.hpp"

namespace cudaring {
namespace ring {

// A name that has been released keeps its meaning for ever. None of these has a tag on the wire.

void fields(auto& field, ConsumerSettings& options) {
  field(0, "address", options.address);
  field(0, "name", options.name);
  field(0, "delivery", options.delivery);
  field(0, "buffer_size", options.buffer_size);
  field(0, "max_held", options.max_held);
  field(0, "connection_timeout_ns", options.connection_timeout);
  field(0, "reconnect", options.reconnect);
  field(0, "busy_poll_us", options.busy_poll);
  field(0, "require_gpu", options.require_gpu);
  field(0, "device", options.device);
  field(0, "join", options.join);
}

void fields(auto& field, ProducerOptions& options) {
  field(0, "address", options.address);
  field(0, "memory", options.memory);
  field(0, "sync_mode", options.sync_mode);
  field(0, "max_slots", options.max_slots);
  field(0, "allow_lossless", options.allow_lossless);
  field(0, "permissions", options.permissions);
  field(0, "device", options.device);
}

void fields(auto& field, FrameInfo& info) {
  field(0, "pts_ns", info.pts_ns);
  field(0, "dts_ns", info.dts_ns);
  field(0, "duration_ns", info.duration_ns);
  field(0, "capture_time_ns", info.capture_time_ns);
  field(0, "present_time_ns", info.present_time_ns);
  field(0, "offset", info.offset);
  field(0, "offset_end", info.offset_end);
  field(0, "flags", info.flags);
  field(0, "caps", info.caps);
  field(0, "metadata", info.metadata);
  field(0, "stream_data", info.stream_data);
}

void fields(auto& field, Description& description) {
  fields(field, static_cast<FrameInfo&>(description));
  field(0, "origin_stream_id", description.origin.stream_id);
  field(0, "origin_sequence", description.origin.sequence);
  field(0, "batched_by", description.batched_by);
}

ConsumerSettings completed(ConsumerOptions given, const Fields& more) {
  ConsumerSettings options{std::move(given)};
  FieldAssigner::assign(options, more, "consumer option");
  check_limit("the length of the consumer's name", options.name.size(), limits::name_bytes,
              "bytes");
  check_limit("buffer-size", options.buffer_size, limits::slots, "frames");
  check_limit("max-held", options.max_held, limits::slots, "frames");
  if (options.buffer_size == 0 || options.max_held == 0) {
    fail(ErrorCode::invalid_argument, "buffer-size and max-held have to be at least 1");
  }
  if (options.delivery > Delivery::lossless || options.reconnect > Reconnect::always) {
    fail(ErrorCode::invalid_argument, "Unknown delivery or reconnect policy");
  }
  if (options.name.empty()) {
    const std::string_view program = program_invocation_short_name;
    options.name = fmt::format("{}[{}]", program.substr(0, limits::name_bytes - 16), getpid());
  }
  if (options.reconnect == Reconnect::automatic) {
    options.reconnect =
        options.delivery == Delivery::lossless ? Reconnect::never : Reconnect::on_loss;
  }
  return options;
}

void check_permissions(uint32_t permissions) {
  if (permissions > 0777) {
    fail(ErrorCode::invalid_argument, "permissions is {}, over 0777. Write it in octal, as in 0660",
         permissions);
  }
}

ProducerOptions completed(ProducerOptions options, const Fields& more) {
  FieldAssigner::assign(options, more, "producer option");
  check_limit("max-slots", options.max_slots, limits::slots, "slots");
  if (constexpr uint32_t least = writer_share + 2; options.max_slots < least) {
    fail(ErrorCode::invalid_argument, "max-slots is {}, and even one consumer needs {}",
         options.max_slots, least);
  }
  check_permissions(options.permissions);
  if (options.sync_mode > SyncMode::stream || options.memory > Memory::cuda) {
    fail(ErrorCode::invalid_argument, "Unknown memory or sync mode");
  }
  return options;
}

FrameInfo completed(FrameInfo info, const Fields& more) {
  FieldAssigner::assign(info, more, "frame field");
  return info;
}

Description completed(Description description, const Fields& more) {
  FieldAssigner::assign(description, more, "frame field");
  return description;
}

Fields all_fields(const Description& description) {
  return FieldCollector::collect(description);
}

Fields all_fields(const FrameInfo& info) {
  return FieldCollector::collect(info);
}

}  // namespace ring

Fields to_fields(const ConsumerOptions& options) {
  return ring::FieldCollector::collect(ring::ConsumerSettings{options});
}

Fields to_fields(const ProducerOptions& options) {
  return ring::FieldCollector::collect(options);
}

}  // namespace cudaring
