#include "link/stats.hpp"

#include "link/field_table.hpp"

namespace cudaring {
namespace ring {

Fields all_fields(RingReport report) {
  return FieldCollector::collect(std::move(report));
}

ProducerStats released_part(const RingReport& report) {
  ProducerStats stats = static_cast<const ProducerStats&>(report);
  stats.consumers.assign(report.peers.begin(), report.peers.end());
  return stats;
}

}  // namespace ring

Fields to_fields(const ProducerStats& stats) {
  ring::RingReport report{stats};
  for (const PeerStats& peer : stats.consumers) report.peers.push_back({peer});
  return ring::all_fields(std::move(report));
}

Fields to_fields(const ConsumerStats& stats) {
  return ring::FieldCollector::collect(stats);
}

}  // namespace cudaring
