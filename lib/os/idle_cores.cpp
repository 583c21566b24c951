#include "os/idle_cores.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <string_view>
#include <thread>

#include "cudaring/common.hpp"
#include "os/fd.hpp"

namespace cudaring::os {
namespace {

constexpr Timeout sample_period = std::chrono::milliseconds(250);

std::atomic<unsigned> busy_cores = 0;
std::atomic<int64_t> next_sample_ns = 0;

/// The threads that run or wait for a core, other than the caller. 0 if that is unknown.
unsigned count_other_runnable_threads() noexcept {
  const Fd file(open("/proc/loadavg", O_RDONLY | O_CLOEXEC));
  std::array<char, 128> buffer{};
  const ssize_t size = read(file.get(), buffer.data(), buffer.size());
  // As in "0.06 0.81 2.46 3/170 21467", which has 3 runnable threads.
  std::string_view text(buffer.data(), std::max<ssize_t>(size, 0));
  text = text.substr(0, text.find('/'));
  text.remove_prefix(text.rfind(' ') + 1);
  unsigned runnable = 0;
  std::from_chars(text.begin(), text.end(), runnable);
  return std::max(runnable, 1U) - 1;
}

}  // namespace

unsigned idle_cores() noexcept {
  static const unsigned cores = std::thread::hardware_concurrency();
  return cores - std::min(cores, std::max(busy_cores.load(), 1U));
}

void sample_idle_cores() noexcept {
  const int64_t now = now_ns();
  if (now < next_sample_ns) return;
  next_sample_ns = now + sample_period.count();
  busy_cores = count_other_runnable_threads();
}

}  // namespace cudaring::os
