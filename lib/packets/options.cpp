#include "packets/options.hpp"

#include "link/field_table.hpp"
#include "link/options.hpp"

namespace cudaring {
namespace ring {

// A name that has been released keeps its meaning for ever.

void fields(auto& field, PacketConsumerOptions& options) {
  field(0, "address", options.address);
  field(0, "name", options.name);
  field(0, "rewind_ns", options.rewind);
  field(0, "duration_ns", options.duration);
  field(0, "delivery", options.delivery);
  field(0, "connection_timeout_ns", options.connection_timeout);
  field(0, "reconnect", options.reconnect);
}

void fields(auto& field, PacketProducerOptions& options) {
  field(0, "address", options.address);
  field(0, "caps", options.caps);
  field(0, "history_ns", options.history);
  field(0, "max_bytes", options.max_bytes);
  field(0, "allow_lossless", options.allow_lossless);
  field(0, "permissions", options.permissions);
}

}  // namespace ring

namespace packets {

ConsumerOptions common_part(const PacketConsumerOptions& options) {
  return {.address = options.address,
          .name = options.name,
          .delivery = options.delivery,
          .connection_timeout = options.connection_timeout,
          .reconnect = options.reconnect,
          .on_event = options.on_event};
}

PacketConsumerOptions completed(PacketConsumerOptions options, const Fields& more) {
  ring::FieldAssigner::assign(options, more, "packet consumer option");
  if (options.rewind < Timeout(0) || options.duration < Timeout(0)) {
    fail(ErrorCode::invalid_argument, "rewind and duration cannot be negative");
  }
  if (options.delivery == Delivery::latest) {
    fail(ErrorCode::invalid_argument,
         "A packet needs those before it, so delivery cannot be latest. Use drop-oldest or "
         "lossless");
  }
  ring::ConsumerSettings common = ring::completed(common_part(options), {});
  options.name = std::move(common.name);
  options.reconnect = common.reconnect;
  return options;
}

PacketProducerOptions completed(PacketProducerOptions options, const Fields& more) {
  ring::FieldAssigner::assign(options, more, "packet producer option");
  if (options.history < Timeout(0)) fail(ErrorCode::invalid_argument, "history cannot be negative");
  if (options.max_bytes == 0) fail(ErrorCode::invalid_argument, "max-bytes has to be at least 1");
  check_limit("max-bytes", options.max_bytes, limits::history_bytes, "bytes");
  check_limit("the size of the caps", options.caps.size(), limits::caps_bytes, "bytes");
  ring::check_permissions(options.permissions);
  return options;
}

}  // namespace packets

Fields to_fields(const PacketProducerOptions& options) {
  return ring::FieldCollector::collect(options);
}

Fields to_fields(const PacketConsumerOptions& options) {
  return ring::FieldCollector::collect(options);
}

}  // namespace cudaring
