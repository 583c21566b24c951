// `cudaring check`: a container's health check.
#include "commands.hpp"
#include "cudaring/stats.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

struct Health {
  bool healthy;
  std::string reason;
};

Health judge_producer(const ProducerStats& stats, const CheckOptions& options) {
  const auto age_ns = stats.last_frame_age_ns;
  if (age_ns < 0)
    return {!options.max_age, "The producer at " + options.address + " has published no frame"};
  const std::string age =
      "The last frame at " + options.address + " is " + seconds(age_ns) + " old";
  if (!options.max_age || Timeout(age_ns) <= *options.max_age) return {true, age};
  return {false, age + ", and --max-age is " + seconds(options.max_age->count())};
}

/// A consumer with no frames waiting is healthy: its camera may be down.
Health judge_consumer(const PeerStats& consumer, const CheckOptions& options) {
  const std::string who =
      fmt::format("The consumer \"{}\" at {}", *options.consumer, options.address);
  const std::string idle = fmt::format("{} has been idle for {}, with {} waiting for it", who,
                                       seconds(consumer.idle_ns), consumer.lag);
  if (!options.max_idle || consumer.lag == 0 || Timeout(consumer.idle_ns) <= *options.max_idle)
    return {true, idle};
  return {false, idle + ", and --max-idle is " + seconds(options.max_idle->count())};
}

Health judge(const CheckOptions& options) try {
  const ProducerStats stats = query_stats(options.address, options.timeout);
  Health verdict = judge_producer(stats, options);
  if (!verdict.healthy || !options.consumer) return verdict;

  verdict = {false,
             fmt::format("There is no consumer \"{}\" at {}", *options.consumer, options.address)};
  for (const PeerStats& consumer : stats.consumers) {
    if (consumer.leaving || printable(consumer.name) != printable(*options.consumer)) continue;
    verdict = judge_consumer(consumer, options);
    if (!verdict.healthy) break;
  }
  return verdict;
} catch (const Error& error) {
  return {false, error.what()};
}

}  // namespace

int check(const CheckOptions& options) {
  const auto [healthy, reason] = judge(options);
  print((healthy ? "healthy: " : "unhealthy: ") + printable(reason) + "\n");
  return healthy ? 0 : 1;
}

}  // namespace cudaring::command
