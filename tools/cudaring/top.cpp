// `cudaring top`: samples the stats of each ring, and shows them.
#include <unistd.h>

#include <future>
#include <thread>

#include "commands.hpp"
#include "cudaring/error.hpp"
#include "cudaring/stats.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

using std::to_string;

struct Sample {
  std::string address;
  std::optional<ProducerStats> stats;
  std::string error;  ///< Why there are no stats.
  int64_t time_ns = 0;
  std::optional<double> rate;  ///< Frames a second, once one producer has answered twice.
};

Sample resample(const Sample& last, Timeout timeout) {
  Sample next{.address = last.address};
  try {
    next.stats = query_stats(next.address, timeout);
  } catch (const Error& error) {
    next.error = error.what();
    return next;
  }
  next.time_ns = now_ns();
  if (last.stats && last.stats->stream_id == next.stats->stream_id &&
      last.stats->frames <= next.stats->frames) {
    next.rate = static_cast<double>(next.stats->frames - last.stats->frames) * 1e9 /
                static_cast<double>(next.time_ns - last.time_ns);
  }
  return next;
}

/// All at once, so that frozen producers cost one timeout between them.
void resample_all(std::vector<Sample>& samples, Timeout timeout) {
  std::vector<std::future<Sample>> answers;
  answers.reserve(samples.size());
  for (const Sample& last : samples) {
    answers.push_back(std::async(std::launch::async, resample, last, timeout));
  }
  for (size_t i = 0; i < samples.size(); ++i) samples[i] = answers[i].get();
}

std::string as_json(const Sample& sample) {
  const std::string address = json::string(sample.address);
  if (!sample.stats) {
    return json::object({{"address", address}, {"error", json::string(sample.error)}});
  }
  const ProducerStats& stats = *sample.stats;
  json::Fields reasons;
  for (const auto& [reason, count] : stats.copy_reasons) {
    reasons.emplace_back(reason, to_string(count));
  }
  std::vector<std::string> consumers;
  consumers.reserve(stats.consumers.size());
  for (const PeerStats& peer : stats.consumers) {
    consumers.push_back(json::object({{"name", json::string(peer.name)},
                                      {"delivery", json::string(to_string(peer.delivery))},
                                      {"delivered", to_string(peer.delivered)},
                                      {"dropped", to_string(peer.dropped)},
                                      {"held", to_string(peer.held)},
                                      {"lag", to_string(peer.lag)}}));
  }
  const int64_t age_ns = stats.last_frame_age_ns;
  return json::object({{"address", address},
                       {"stream_id", to_string(stats.stream_id)},
                       {"memory", json::string(to_string(stats.memory))},
                       {"sync_mode", json::string(to_string(stats.sync_mode))},
                       {"format", json::string(stats.format)},
                       {"width", to_string(stats.width)},
                       {"height", to_string(stats.height)},
                       {"rate", sample.rate ? decimal(*sample.rate, 2) : "null"},
                       {"frames", to_string(stats.frames)},
                       {"last_frame_age_ns", age_ns == no_time ? "null" : to_string(age_ns)},
                       {"dropped", to_string(stats.dropped)},
                       {"copies", to_string(stats.copies)},
                       {"copy_reasons", json::object(reasons)},
                       {"slots", to_string(stats.slots)},
                       {"bytes", to_string(stats.bytes)},
                       {"paced_ns", to_string(stats.paced_ns)},
                       {"consumers", json::array(consumers)}});
}

std::string consumers_as_text(const std::vector<PeerStats>& consumers) {
  if (consumers.empty()) return "  no consumers\n";
  std::vector<std::vector<std::string>> rows{
      {"DELIVERY", "DELIVERED", "DROPPED", "LAG", "HELD", "CONSUMER"}};
  for (const PeerStats& peer : consumers) {
    rows.push_back({std::string(to_string(peer.delivery)), to_string(peer.delivered),
                    to_string(peer.dropped), to_string(peer.lag), to_string(peer.held),
                    printable(peer.name)});
  }
  return table(rows);
}

std::string as_text(const Sample& sample) {
  const std::string heading = printable(sample.address) + "\n";
  if (!sample.stats) return heading + "  " + sample.error + "\n";
  const ProducerStats& stats = *sample.stats;

  std::string video = "no frame yet";
  if (stats.last_frame_age_ns != no_time) {
    video = printable(stats.format) + " " + to_string(stats.width) + "x" + to_string(stats.height);
    if (sample.rate) video += ", " + decimal(*sample.rate, 1) + " frames/s";
    video += ", the last " + seconds(stats.last_frame_age_ns) + " ago";
  }
  std::string memory = to_string(stats.slots) + " slots, " +
                       decimal(static_cast<double>(stats.bytes) / (1 << 20), 1) + " MiB, ";
  memory += to_string(stats.memory);
  if (stats.memory == Memory::cuda) (memory += ", sync-mode ") += to_string(stats.sync_mode);
  std::string copies = to_string(stats.copies);
  for (const auto& [reason, count] : stats.copy_reasons) {
    copies += " (" + printable(reason) + ": " + to_string(count) + ")";
  }
  const std::string frames = to_string(stats.frames) + " published, " + to_string(stats.dropped) +
                             " dropped, paced for " + seconds(stats.paced_ns);
  return heading +
         table({{"video", video}, {"frames", frames}, {"memory", memory}, {"copies", copies}}) +
         consumers_as_text(stats.consumers);
}

std::string report(const std::vector<Sample>& samples, const Options& options) {
  if (options.json) {
    std::vector<std::string> rings(samples.size());
    std::ranges::transform(samples, rings.begin(), as_json);
    return json::object({{"rings", json::array(rings)}}) + "\n";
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
