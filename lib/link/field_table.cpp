#include "link/field_table.hpp"

#include "cudaring/packets.hpp"

namespace cudaring {

Fields to_fields(const ConsumerOptions& options) {
  return link::FieldCollector::collect(options);
}

Fields to_fields(const ProducerOptions& options) {
  return link::FieldCollector::collect(options);
}

Fields to_fields(const PacketConsumerOptions& options) {
  return link::FieldCollector::collect(options);
}

Fields to_fields(const PacketProducerOptions& options) {
  return link::FieldCollector::collect(options);
}

Fields to_fields(const ConsumerStats& stats) {
  return link::FieldCollector::collect(stats);
}

Fields to_fields(const ProducerStats& stats) {
  return link::FieldCollector::collect(stats);
}

Fields to_fields(const PeerStats& stats) {
  return link::FieldCollector::collect(stats);
}

Fields to_fields(const RingStats& stats) {
  return link::FieldCollector::collect(stats);
}

Fields query_all_stats(const std::string& address, Timeout timeout) {
  return to_fields(query_stats(address, timeout));
}

}  // namespace cudaring
