#pragma once

#include <atomic>

#include "cudaring/common.hpp"

namespace cudaring::control {

/// What a consumer counts over all its producers. Each frame that was meant for it ends up in
/// `delivered` or in `dropped`.
struct Counters {
  std::atomic<uint64_t> delivered = 0;
  std::atomic<uint64_t> dropped = 0;
  std::atomic<uint64_t> copied = 0;
  std::atomic<int64_t> latency_ns = no_time;
};

}  // namespace cudaring::control
