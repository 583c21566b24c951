#include "prometheus.hpp"

#include <fmt/format.h>

#include <map>

#include "rings.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

/// A metric whose name ends in _total is a counter. Any other is a gauge.
struct Metric {
  std::string_view name;
  std::string_view field;  ///< The statistic that it exports. Empty if it is computed.
  std::string_view help;
};

constexpr Metric up{"up", "", "Whether the ring's producer answers"};
constexpr Metric consumer_count{"consumers", "", "Consumers connected"};
constexpr Metric source_live{"source_live", "", "Whether the camera delivers pictures"};
constexpr Metric source_info{"source_info", "", "The camera's state, as a label"};
constexpr Metric demand{"demand", "", "What the camera decodes: 0 nothing, 1 keyframes, 2 all"};
constexpr Metric consumer_lost{"consumer_lost_total", "",
                               "Frames or packets that it wanted and missed"};

constexpr Metric of_a_camera[] = {
    {"source_errors_total", "source_errors",
     "Attempts to read or decode the camera that have failed"},
    {"source_mended_times_total", "source_mended_times", "Timestamps that were wrong or missing"},
    {"source_discarded_total", "source_discarded", "Pictures that were incomplete or undecodable"}};

constexpr Metric of_any_ring[] = {
    {"frames_total", "frames", "Frames or packets published, or not decoded for lack of demand"},
    {"last_frame_age_seconds", "last_frame_age_ns", "Since the last was published"},
    {"paced_seconds_total", "paced_ns", "Time spent waiting for lossless consumers"},
    {"memory_bytes", "bytes", "Memory of the slots or the segments"},
};

constexpr Metric of_frames[] = {
    {"dropped_total", "dropped", "Frames that were not published"},
    {"copies_total", "copies", "Frames that were copied into the ring"},
};

constexpr Metric of_packets[] = {
    {"history_seconds", "history_ns", "How far a consumer can rewind"},
    {"history_bytes", "history_bytes", "The size of the history"},
    {"history_overflows_total", "overflows", "How often max-bytes has cut the history short"},
};

constexpr Metric of_consumer[] = {
    {"consumer_delivered_total", "delivered", "Frames or packets that it took"},
    {"consumer_skipped_total", "skipped", "Frames that its options left out on purpose"},
    {"consumer_lag", "lag", "Frames or packets that wait for it"},
    {"consumer_held", "held", "Frames that it has taken and not released"},
    {"consumer_idle_seconds", "idle_ns", "Since it last took one, or else since it joined"},
};

std::string label(std::string_view name, std::string_view value) {
  return fmt::format("{}={}", name, in_quotes(value));
}

/// Groups samples by metric, as Prometheus's format requires.
class MetricsPage {
 public:
  void add(const Metric& metric, const std::string& labels, auto value) {
    std::string& text = families_[metric.name];
    if (text.empty()) {
      text = fmt::format("# HELP cudaring_{0} {1}.\n# TYPE cudaring_{0} {2}\n", metric.name,
                         metric.help, metric.name.ends_with("_total") ? "counter" : "gauge");
    }
    text += fmt::format("cudaring_{}{{{}}} {}\n", metric.name, labels, value);
  }

  /// A time that is not known is left out.
  void add_fields(std::span<const Metric> metrics, const std::string& labels, const Fields& stats) {
    for (const Metric& metric : metrics) {
      if (!metric.field.ends_with("_ns")) {
        add(metric, labels, stats.get<uint64_t>(metric.field));
      } else if (const auto ns = stats.get<int64_t>(metric.field); ns != no_time) {
        add(metric, labels, static_cast<double>(ns) / 1e9);
      }
    }
  }

  [[nodiscard]] std::string text() const {
    std::string all;
    for (const auto& [name, family] : families_) all += family;
    return all;
  }

 private:
  std::map<std::string_view, std::string> families_;
};

void add_source(MetricsPage& page, const std::string& ring, const ProducerStats& stats) {
  const std::string& state = stats.source_state;
  if (state.empty()) return;
  page.add(source_live, ring, int(state == name_of(SourceState::live)));
  page.add(source_info, ring + "," + label("state", state), 1);
  if (is_cameras_frames(stats)) page.add(demand, ring, int(stats.demand));
  page.add_fields(of_a_camera, ring, to_fields(stats));
}

void add_consumers(MetricsPage& page, const std::string& ring, const std::vector<PeerStats>& all) {
  page.add(consumer_count, ring, all.size());
  for (const PeerStats& consumer : all) {
    const std::string labels =
        fmt::format("{},{},id=\"{}\",{}", ring, label("consumer", consumer.name), consumer.id,
                    label("delivery", name_of(consumer.delivery)));
    page.add_fields(of_consumer, labels, to_fields(consumer));
    page.add(consumer_lost, labels,
             consumer.dropped - std::min(consumer.dropped, consumer.skipped));
  }
}

}  // namespace

std::string to_prometheus(const std::vector<RingAnswer>& rings) {
  MetricsPage page;
  for (const RingAnswer& ring : rings) {
    page.add(up, label("ring", ring.address), int(ring.stats.has_value()));
    if (!ring.stats) continue;
    const ProducerStats& stats = *ring.stats;
    const Fields fields = to_fields(stats);
    const std::string labels =
        label("ring", ring.address) + "," + label("kind", name_of(stats.kind));
    page.add_fields(of_any_ring, labels, fields);
    page.add_fields(has_packets(stats) ? std::span<const Metric>(of_packets) : of_frames, labels,
                    fields);
    add_source(page, labels, stats);
    add_consumers(page, labels, stats.consumers);
  }
  return page.text();
}

}  // namespace cudaring::command
