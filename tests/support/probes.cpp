// The probes of the tests' copy of the library. See lib/base/probe.hpp.
//
//   CUDARING_TEST_STEP=kill:consumer.took:3   SIGKILL itself the third time at that step
//   CUDARING_TEST_STEP=stop:consumer.took:1   the same with SIGSTOP
//   CUDARING_TEST_REMOVE=wait                 run without that protection
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <string>

#include "base/probe.hpp"

namespace cudaring::probe {
namespace {

std::string_view setting(const char* name) {
  const char* const value = std::getenv(name);
  return value ? value : "";
}

}  // namespace

void step(std::string_view name) noexcept {
  static const std::string_view order = setting("CUDARING_TEST_STEP");
  static std::atomic<long> visits = 0;
  if (order.empty()) return;
  const size_t first = order.find(':');
  const size_t last = order.rfind(':');
  if (order.substr(first + 1, last - first - 1) != name) return;
  if (++visits != std::strtol(&order[last + 1], nullptr, 10)) return;
  raise(order.starts_with("kill") ? SIGKILL : SIGSTOP);
}

bool removed(std::string_view protection) noexcept {
  static const std::string_view name = setting("CUDARING_TEST_REMOVE");
  return name == protection;
}

}  // namespace cudaring::probe
