// `cudaring top`: samples the stats of each ring, and shows them.
#include <unistd.h>

#include <cmath>
#include <thread>

#include "json.hpp"
#include "rings.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

struct RingSample : RingAnswer {
  std::optional<double> rate;  ///< Frames a second, once one producer has answered twice.
};

std::vector<RingSample> resample(const std::vector<RingSample>& before, const TopOptions& options) {
  std::vector<RingSample> samples;
  for (const RingAnswer& ring : survey(options)) {
    const auto last = std::ranges::find(before, ring.address, &RingSample::address);
    samples.push_back({ring, last == before.end() ? std::nullopt : rate_between(*last, ring)});
  }
  return samples;
}

Fields with_rate(const RingSample& sample) {
  Fields ring = as_fields(sample);
  if (sample.stats)
    ring.set("rate", sample.rate ? Value(std::round(*sample.rate * 100) / 100) : Value(no_time));
  return ring;
}

std::string consumers_as_text(const ProducerStats& stats) {
  using std::to_string;
  if (stats.consumers.empty()) return "  no consumers\n";
  Rows rows{{"ID", "IDLE", "SKIPPED", "ROOM", "DELIVERY", "DELIVERED", "DROPPED", "LAG", "HELD",
             "CONSUMER"}};
  for (const PeerStats& peer : stats.consumers) {
    rows.push_back({to_string(peer.id), seconds(peer.idle_ns), to_string(peer.skipped),
                    peer.leaving ? "left" : fmt::format("{}+{}", peer.max_held, peer.queue_length),
                    std::string(name_of(peer.delivery)), to_string(peer.delivered),
                    to_string(peer.dropped), to_string(peer.lag), to_string(peer.held), peer.name});
  }
  if (has_packets(stats)) {  // SKIPPED, ROOM and HELD do not apply to packets.
    for (auto& row : rows) row = {row[0], row[1], row[4], row[5], row[6], row[7], row[9]};
  }
  return table(rows);
}

/// What the ring carries, the rate, and the age of the last `unit`.
std::string flow_of(const RingSample& sample, std::string_view unit) {
  std::string format = content_of(*sample.stats);
  const auto age_ns = sample.stats->last_frame_age_ns;
  if (age_ns == no_time) return fmt::format("no {} yet", unit);
  if (sample.rate) format += fmt::format(", {:.1f} {}s/s", *sample.rate, unit);
  return format + ", the last " + seconds(age_ns) + " ago";
}

Rows packet_rows(const RingSample& sample, const ProducerStats& stats) {
  std::string history =
      fmt::format("{}, {} keyframes, {} of {}", seconds(stats.history_ns), stats.keyframes,
                  mebibytes(stats.history_bytes), mebibytes(stats.max_bytes));
  if (stats.overflows > 0) history += fmt::format(", cut short {} times", stats.overflows);
  return {
      {"stream", flow_of(sample, "packet")},
      {"packets", fmt::format("{} published, paced for {}", stats.frames, seconds(stats.paced_ns))},
      {"history", history},
      {"memory", fmt::format("{} segments, {}", stats.segments, mebibytes(stats.bytes))}};
}

Rows frame_rows(const RingSample& sample, const ProducerStats& stats) {
  std::string memory =
      fmt::format("{} slots, {}, {}", stats.slots, mebibytes(stats.bytes), name_of(stats.memory));
  if (stats.memory == Memory::cuda)
    memory += fmt::format(", sync-mode {}", name_of(stats.sync_mode));
  std::string copies = std::to_string(stats.copies);
  for (const auto& [reason, count] : stats.copy_reasons)
    copies += fmt::format(" ({}: {})", reason, count);
  return {{"video", flow_of(sample, "frame")},
          {"frames", fmt::format("{} published, {} dropped, paced for {}", stats.frames,
                                 stats.dropped, seconds(stats.paced_ns))},
          {"memory", memory},
          {"copies", copies},
          {"ring", fmt::format("{} of {} slots reserved, {} of its own", stats.reserved_slots,
                               stats.max_slots, mebibytes(stats.ring_bytes))}};
}

std::string as_text(const RingSample& sample) {
  const std::string heading = printable(sample.address) + "\n";
  if (!sample.stats) return heading + "  " + sample.error + "\n";
  const ProducerStats& stats = *sample.stats;
  Rows rows = has_packets(stats) ? packet_rows(sample, stats) : frame_rows(sample, stats);
  if (const std::string source = source_of(stats); !source.empty())
    rows.push_back({"source", source});
  if (is_cameras_frames(stats)) rows.push_back({"decodes", std::string(name_of(stats.demand))});
  return heading + table(rows) + consumers_as_text(stats);
}

std::string report(const std::vector<RingSample>& samples, const TopOptions& options) {
  if (options.json) {
    std::vector<Fields> rings(samples.size());
    std::ranges::transform(samples, rings.begin(), with_rate);
    return to_json({{"rings", rings}}) + "\n";
  }
  constexpr const char* clear_screen = "\x1b[H\x1b[2J";
  std::string text = !options.once && isatty(STDOUT_FILENO) != 0 ? clear_screen : "";
  for (const RingSample& sample : samples) text += as_text(sample) + "\n";
  return samples.empty() ? text + "no rings\n" : text;
}

}  // namespace

int top(const TopOptions& options) {
  const auto answered = [](const RingSample& sample) { return sample.stats.has_value(); };
  std::vector<RingSample> samples = resample({}, options);
  if (options.once) {
    // A rate takes two samples.
    if (std::ranges::any_of(samples, answered)) {
      std::this_thread::sleep_for(options.interval);
      samples = resample(samples, options);
    }
    return print(report(samples, options)) && std::ranges::all_of(samples, answered) ? 0 : 1;
  }
  while (print(report(samples, options))) {
    std::this_thread::sleep_for(options.interval);
    samples = resample(samples, options);
  }
  return 1;
}

}  // namespace cudaring::command
