// `cudaring top`: samples the stats of each ring, and shows them.
#include <unistd.h>

#include <cmath>
#include <thread>

#include "json.hpp"
#include "rings.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

struct Sample : RingAnswer {
  std::optional<double> rate;  ///< Frames a second, once one producer has answered twice.
};

std::optional<double> rate_between(const RingAnswer& last, const RingAnswer& next) {
  const auto number = [](const RingAnswer& ring, const char* name) {
    return ring.stats->get<uint64_t>(name);
  };
  if (!last.stats || !next.stats || number(last, "stream_id") != number(next, "stream_id") ||
      number(last, "frames") > number(next, "frames")) {
    return std::nullopt;
  }
  return static_cast<double>(number(next, "frames") - number(last, "frames")) * 1e9 /
         static_cast<double>(next.time_ns - last.time_ns);
}

std::vector<Sample> resample(const std::vector<Sample>& before, const TopOptions& options) {
  std::vector<Sample> samples;
  for (const RingAnswer& ring : survey(options)) {
    const auto last = std::ranges::find(before, ring.address, &Sample::address);
    samples.push_back({ring, last == before.end() ? std::nullopt : rate_between(*last, ring)});
  }
  return samples;
}

Fields with_rate(const Sample& sample) {
  Fields ring = as_fields(sample);
  if (sample.stats)
    ring.set("rate", sample.rate ? Value(std::round(*sample.rate * 100) / 100) : Value(no_time));
  return ring;
}

std::string count(const Fields& fields, std::string_view name) {
  return std::to_string(fields.get<uint64_t>(name));
}

std::string size(const Fields& fields, std::string_view name) {
  return mebibytes(fields.get<uint64_t>(name));
}

/// A consumer's max-held and queue length. A producer of the first release does not send them.
std::string room_of(const Fields& peer) {
  if (peer.get<bool>("leaving")) return "left";
  if (peer.get<uint32_t>("max_held") == 0) return "?";
  return count(peer, "max_held") + "+" + count(peer, "queue_length");
}

std::string consumers_as_text(const Fields& stats) {
  const auto consumers = stats.get<std::vector<Fields>>("consumers");
  if (consumers.empty()) return "  no consumers\n";
  Rows rows{{"ID", "IDLE", "SKIPPED", "ROOM", "DELIVERY", "DELIVERED", "DROPPED", "LAG", "HELD",
             "CONSUMER"}};
  for (const Fields& peer : consumers) {
    const auto idle_ns = peer.get<int64_t>("idle_ns");
    rows.push_back({count(peer, "id"), idle_ns == no_time ? "?" : seconds(idle_ns),
                    count(peer, "skipped"), room_of(peer), peer.get<std::string>("delivery"),
                    count(peer, "delivered"), count(peer, "dropped"), count(peer, "lag"),
                    count(peer, "held"), peer.get<std::string>("name")});
  }
  if (has_packets(stats)) {  // Such a consumer skips nothing, has no room and holds nothing.
    for (auto& row : rows) row = {row[0], row[1], row[4], row[5], row[6], row[7], row[9]};
  }
  return table(rows);
}

/// What the ring carries, the rate, and the age of the last `unit`.
std::string flow_of(const Sample& sample, std::string_view unit) {
  std::string format = content_of(*sample.stats);
  const auto age_ns = sample.stats->get<int64_t>("last_frame_age_ns");
  if (age_ns == no_time) return fmt::format("no {} yet", unit);
  if (sample.rate) format += fmt::format(", {:.1f} {}s/s", *sample.rate, unit);
  return format + ", the last " + seconds(age_ns) + " ago";
}

Rows packet_rows(const Sample& sample, const Fields& stats) {
  std::string history = seconds(stats.get<int64_t>("history_ns")) + ", " +
                        count(stats, "keyframes") + " keyframes, " + size(stats, "history_bytes") +
                        " of " + size(stats, "max_bytes");
  if (stats.get<uint64_t>("overflows") > 0)
    history += ", cut short " + count(stats, "overflows") + " times";
  return {{"stream", flow_of(sample, "packet")},
          {"packets", count(stats, "frames") + " published, paced for " +
                          seconds(stats.get<int64_t>("paced_ns"))},
          {"history", history},
          {"memory", count(stats, "segments") + " segments, " + size(stats, "bytes")}};
}

Rows frame_rows(const Sample& sample, const Fields& stats) {
  const auto place = stats.get<std::string>("memory");
  std::string memory = count(stats, "slots") + " slots, " + size(stats, "bytes") + ", " + place;
  if (place == "cuda") memory += ", sync-mode " + stats.get<std::string>("sync_mode");
  std::string copies = count(stats, "copies");
  const auto reasons = stats.get<Fields>("copy_reasons");
  for (const Field& reason : reasons) {
    copies += " (" + reason.name + ": " + count(reasons, reason.name) + ")";
  }
  const std::string frames = count(stats, "frames") + " published, " + count(stats, "dropped") +
                             " dropped, paced for " + seconds(stats.get<int64_t>("paced_ns"));
  Rows rows{{"video", flow_of(sample, "frame")},
            {"frames", frames},
            {"memory", memory},
            {"copies", copies}};
  if (stats.get<uint32_t>("max_slots") > 0) {
    rows.push_back({"ring", count(stats, "reserved_slots") + " of " + count(stats, "max_slots") +
                                " slots reserved, " + size(stats, "ring_bytes") + " of its own"});
  }
  return rows;
}

std::string as_text(const Sample& sample) {
  const std::string heading = printable(sample.address) + "\n";
  if (!sample.stats) return heading + "  " + sample.error + "\n";
  const Fields& stats = *sample.stats;
  Rows rows = has_packets(stats) ? packet_rows(sample, stats) : frame_rows(sample, stats);
  if (const std::string source = source_of(stats); !source.empty())
    rows.push_back({"source", source});
  return heading + table(rows) + consumers_as_text(stats);
}

std::string report(const std::vector<Sample>& samples, const TopOptions& options) {
  if (options.json) {
    std::vector<Fields> rings(samples.size());
    std::ranges::transform(samples, rings.begin(), with_rate);
    return to_json({{"rings", rings}}) + "\n";
  }
  constexpr const char* clear_screen = "\x1b[H\x1b[2J";
  std::string text = !options.once && isatty(STDOUT_FILENO) != 0 ? clear_screen : "";
  for (const Sample& sample : samples) text += as_text(sample) + "\n";
  return samples.empty() ? text + "no rings\n" : text;
}

}  // namespace

int top(const TopOptions& options) {
  const auto answered = [](const Sample& sample) { return sample.stats.has_value(); };
  std::vector<Sample> samples = resample({}, options);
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
