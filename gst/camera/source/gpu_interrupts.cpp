#include "gst/camera/source/gpu_interrupts.hpp"

#include <fstream>
#include <utility>
#include <vector>

namespace cudaring::camera {
namespace {

namespace fs = std::filesystem;

/// None if there is no such folder, as on a machine with no GPU.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; it != end; it.increment(error))
    entries.push_back(it->path());
  return entries;
}

}  // namespace

GpuInterrupts& GpuInterrupts::of_this_machine() {
  // Never destroyed, since a camera's thread may still run while the process exits.
  static auto* const interrupts = new GpuInterrupts("/sys", period);
  return *interrupts;
}

GpuInterrupts::GpuInterrupts(fs::path sysfs, Timeout max_age)
    : sysfs_(std::move(sysfs)), max_age_(max_age), counts_(read_counts()), next_reading_(max_age) {}

Cores GpuInterrupts::cores() {
  const Lock lock(mutex_);
  if (!next_reading_.passed()) return cores_;
  next_reading_ = Deadline(max_age_);
  Counts before = std::exchange(counts_, read_counts());
  cores_.clear();
  for (const auto& [core, count] : counts_) {
    if (count > before[core]) cores_.insert(core);
  }
  return cores_;
}

/// /proc/interrupts has the same counts, but it is empty in a container.
GpuInterrupts::Counts GpuInterrupts::read_counts() const {
  Counts counts;
  for (const fs::path& gpu : entries_of(sysfs_ / "bus/pci/drivers/nvidia")) {
    for (const fs::path& interrupt : entries_of(gpu / "msi_irqs")) {
      // As in "0,0,1234,0".
      std::ifstream file(sysfs_ / "kernel/irq" / interrupt.filename() / "per_cpu_count");
      uint64_t count = 0;
      for (unsigned core = 0; file >> count; file.ignore()) counts[core++] += count;
    }
  }
  return counts;
}

}  // namespace cudaring::camera
