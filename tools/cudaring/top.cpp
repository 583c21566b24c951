// `cudaring top`: samples the stats of each ring, and shows them.
#include <unistd.h>

#include <cmath>
#include <future>
#include <thread>

#include "commands.hpp"
#include "cudaring/error.hpp"
#include "cudaring/stats.hpp"
#include "cudaring/tensor.hpp"
#include "json.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

struct Sample {
  std::string address;
  std::optional<Fields> stats;
  std::string error;  ///< Why there are no stats.
  int64_t time_ns = 0;
  std::optional<double> rate;  ///< Frames a second, once one producer has answered twice.
};

Sample resample(const Sample& last, Timeout timeout) {
  Sample next{.address = last.address};
  try {
    next.stats = query_all_stats(next.address, timeout);
  } catch (const Error& error) {
    next.error = error.what();
    return next;
  }
  next.time_ns = now_ns();
  const auto number = [](const Sample& sample, const char* name) {
    return sample.stats->get<uint64_t>(name);
  };
  if (last.stats && number(last, "stream_id") == number(next, "stream_id") &&
      number(last, "frames") <= number(next, "frames")) {
    next.rate = static_cast<double>(number(next, "frames") - number(last, "frames")) * 1e9 /
                static_cast<double>(next.time_ns - last.time_ns);
  }
  return next;
}

/// Queries all producers in parallel, so that frozen ones cost one timeout between them.
void resample_all(std::vector<Sample>& samples, Timeout timeout) {
  std::vector<std::future<Sample>> answers;
  answers.reserve(samples.size());
  for (const Sample& last : samples) {
    answers.push_back(std::async(std::launch::async, resample, last, timeout));
  }
  for (size_t i = 0; i < samples.size(); ++i) samples[i] = answers[i].get();
}

Fields as_fields(const Sample& sample) {
  Fields ring{{"address", sample.address}};
  if (sample.stats) {
    ring.set("rate", sample.rate ? Value(std::round(*sample.rate * 100) / 100) : Value(no_time));
    for (const Field& field : *sample.stats) ring.set(field.name, field.value);
  } else {
    ring.set("error", sample.error);
  }
  return ring;
}

std::string count(const Fields& fields, std::string_view name) {
  return std::to_string(fields.get<uint64_t>(name));
}

std::string mebibytes(const Fields& fields, std::string_view name) {
  return fmt::format("{:.1f} MiB", static_cast<double>(fields.get<uint64_t>(name)) / (1 << 20));
}

/// A consumer's max-held and queue length. A producer of the first release does not send them.
std::string room_of(const Fields& peer) {
  if (peer.get<bool>("leaving")) return "left";
  if (peer.get<uint32_t>("max_held") == 0) return "?";
  return count(peer, "max_held") + "+" + count(peer, "queue_length");
}

std::string consumers_as_text(const std::vector<Fields>& consumers, bool has_packets) {
  if (consumers.empty()) return "  no consumers\n";
  std::vector<std::vector<std::string>> rows{
      {"ROOM", "DELIVERY", "DELIVERED", "DROPPED", "LAG", "HELD", "CONSUMER"}};
  for (const Fields& peer : consumers) {
    rows.push_back({room_of(peer), peer.get<std::string>("delivery"), count(peer, "delivered"),
                    count(peer, "dropped"), count(peer, "lag"), count(peer, "held"),
                    peer.get<std::string>("name")});
  }
  if (has_packets) {  // Such a consumer has no room and holds nothing.
    for (auto& row : rows) row = {row[1], row[2], row[3], row[4], row[6]};
  }
  return table(rows);
}

using Rows = std::vector<std::vector<std::string>>;

/// `format`, the rate and the age of the last `unit`.
std::string flow_of(const Sample& sample, std::string format, std::string_view unit) {
  const auto age_ns = sample.stats->get<int64_t>("last_frame_age_ns");
  if (age_ns == no_time) return fmt::format("no {} yet", unit);
  if (sample.rate) format += fmt::format(", {:.1f} {}s/s", *sample.rate, unit);
  return format + ", the last " + seconds(age_ns) + " ago";
}

Rows packet_rows(const Sample& sample, const Fields& stats) {
  const auto format = stats.get<std::string>("format");
  std::string history = seconds(stats.get<int64_t>("history_ns")) + ", " +
                        count(stats, "keyframes") + " keyframes, " +
                        mebibytes(stats, "history_bytes") + " of " + mebibytes(stats, "max_bytes");
  if (stats.get<uint64_t>("overflows") > 0)
    history += ", cut short " + count(stats, "overflows") + " times";
  return {{"stream", flow_of(sample, format.empty() ? "bytes" : format, "packet")},
          {"packets", count(stats, "frames") + " published, paced for " +
                          seconds(stats.get<int64_t>("paced_ns"))},
          {"history", history},
          {"memory", count(stats, "segments") + " segments, " + mebibytes(stats, "bytes")}};
}

Rows frame_rows(const Sample& sample, const Fields& stats) {
  const auto format = stats.get<std::string>("format");
  const std::string video = flow_of(
      sample,
      format == tensor_format ? "tensors"
                              : format + " " + count(stats, "width") + "x" + count(stats, "height"),
      "frame");
  const auto place = stats.get<std::string>("memory");
  std::string memory =
      count(stats, "slots") + " slots, " + mebibytes(stats, "bytes") + ", " + place;
  if (place == "cuda") memory += ", sync-mode " + stats.get<std::string>("sync_mode");
  std::string copies = count(stats, "copies");
  const auto reasons = stats.get<Fields>("copy_reasons");
  for (const Field& reason : reasons) {
    copies += " (" + reason.name + ": " + count(reasons, reason.name) + ")";
  }
  const std::string frames = count(stats, "frames") + " published, " + count(stats, "dropped") +
                             " dropped, paced for " + seconds(stats.get<int64_t>("paced_ns"));
  Rows rows{{"video", video}, {"frames", frames}, {"memory", memory}, {"copies", copies}};
  if (stats.get<uint32_t>("max_slots") > 0) {
    rows.push_back({"ring", count(stats, "reserved_slots") + " of " + count(stats, "max_slots") +
                                " slots reserved, " + mebibytes(stats, "ring_bytes") +
                                " of its own"});
  }
  return rows;
}

std::string as_text(const Sample& sample) {
  const std::string heading = printable(sample.address) + "\n";
  if (!sample.stats) return heading + "  " + sample.error + "\n";
  const Fields& stats = *sample.stats;
  const bool has_packets = stats.get<std::string>("kind") == "packets";
  return heading + table(has_packets ? packet_rows(sample, stats) : frame_rows(sample, stats)) +
         consumers_as_text(stats.get<std::vector<Fields>>("consumers"), has_packets);
}

std::string report(const std::vector<Sample>& samples, const Options& options) {
  if (options.json) {
    std::vector<Fields> rings(samples.size());
    std::ranges::transform(samples, rings.begin(), as_fields);
    return to_json({{"rings", rings}}) + "\n";
  }
  constexpr const char* clear_screen = "\x1b[H\x1b[2J";
  std::string text = !options.once && isatty(STDOUT_FILENO) != 0 ? clear_screen : "";
  for (const Sample& sample : samples) text += as_text(sample) + "\n";
  return text;
}

}  // namespace

int top(const Options& options) {
  std::vector<Sample> samples;
  samples.reserve(options.addresses.size());
  for (const std::string& address : options.addresses) samples.push_back({.address = address});
  const auto answered = [](const Sample& sample) { return sample.stats.has_value(); };

  resample_all(samples, options.timeout);
  if (options.once) {
    // A rate takes two samples.
    if (std::ranges::any_of(samples, answered)) {
      std::this_thread::sleep_for(options.interval);
      resample_all(samples, options.timeout);
    }
    return print(report(samples, options)) && std::ranges::all_of(samples, answered) ? 0 : 1;
  }
  while (print(report(samples, options))) {
    std::this_thread::sleep_for(options.interval);
    resample_all(samples, options.timeout);
  }
  return 1;
}

}  // namespace cudaring::command
