#pragma once

#include <filesystem>
#include <map>
#include <set>

#include "base/deadline.hpp"
#include "base/mutex.hpp"

namespace cudaring::camera {

using Cores = std::set<unsigned>;

/// Finds the cores that take the interrupts of NVIDIA's driver. They can change at any time, for
/// example when irqbalance moves an interrupt. Thread-safe.
class GpuInterrupts {
 public:
  /// How long the process's own instance reuses an answer.
  static constexpr Timeout period = std::chrono::seconds(1);

  /// The instance that all the process's cameras share.
  static GpuInterrupts& of_this_machine();

  GpuInterrupts(std::filesystem::path sysfs, Timeout max_age);

  /// The cores that took any between the last two readings. None if the system does not tell.
  [[nodiscard]] Cores cores();

 private:
  using Counts = std::map<unsigned, uint64_t>;  // By core.

  [[nodiscard]] Counts read_counts() const;

  const std::filesystem::path sysfs_;
  const Timeout max_age_;

  Mutex mutex_;
  Counts counts_ GUARDED_BY(mutex_);
  Cores cores_ GUARDED_BY(mutex_);
  Deadline next_reading_ GUARDED_BY(mutex_);
};

}  // namespace cudaring::camera
