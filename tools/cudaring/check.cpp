// `cudaring check`: a container's health check.
#include "commands.hpp"
#include "cudaring/error.hpp"
#include "cudaring/stats.hpp"
#include "text.hpp"

namespace cudaring::command {
namespace {

int verdict(bool healthy, const std::string& reason) {
  print((healthy ? "healthy: " : "unhealthy: ") + printable(reason) + "\n");
  return healthy ? 0 : 1;
}

}  // namespace

int check(const Options& options) {
  const std::string& address = options.addresses.at(0);
  int64_t age_ns = no_time;
  try {
    age_ns = query_stats(address, options.timeout).last_frame_age_ns;
  } catch (const Error& error) {
    return verdict(false, error.what());
  }
  if (age_ns < 0) {
    return verdict(!options.max_age, "The producer at " + address + " has published no frame");
  }
  const std::string age = "The last frame at " + address + " is " + seconds(age_ns) + " old";
  if (!options.max_age || Timeout(age_ns) <= *options.max_age) return verdict(true, age);
  return verdict(false, age + ", and --max-age is " + seconds(options.max_age->count()));
}

}  // namespace cudaring::command
