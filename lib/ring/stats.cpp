#include "ring/stats.hpp"

namespace cudaring {
namespace ring {
namespace {

/// Collects the members that a table lists.
struct Collector {
  Fields out;

  void operator()(uint32_t /*tag*/, std::string_view name, const auto& member) {
    out.set(name, to_value(member));
  }

  template <class Record>
  static Fields collect(Record record) {
    Collector collector;
    ring::fields(collector, record);
    return std::move(collector.out);
  }

  template <class T>
  static Value to_value(const T& member) {
    if constexpr (std::is_enum_v<T>) {
      return std::string(to_string(member));
    } else {
      return member;
    }
  }
  static Value to_value(const std::map<std::string, uint64_t>& counts) {
    Fields result;
    for (const auto& [name, count] : counts) result.set(name, count);
    return result;
  }
  static Value to_value(const std::vector<PeerReport>& peers) {
    std::vector<Fields> result;
    result.reserve(peers.size());
    for (const PeerReport& peer : peers) result.push_back(collect(peer));
    return result;
  }
};

}  // namespace

Fields all_fields(RingReport report) {
  return Collector::collect(std::move(report));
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
  return ring::Collector::collect(stats);
}

}  // namespace cudaring
