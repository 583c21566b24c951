// How the threads that receive packets keep off the cores that take the GPU's interrupts.
#include <doctest/doctest.h>
#include <sched.h>

#include <future>

#include "gst/camera/source/receiving_threads.hpp"
#include "support/backend.hpp"

namespace cudaring::camera {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

/// Gives a device an interrupt with these counts, as sysfs shows them.
void set_counts(const fs::path& sysfs, const std::string& device, const std::string& interrupt,
                const std::string& counts) {
  const fs::path list = sysfs / "bus/pci/drivers" / device / "msi_irqs";
  const fs::path details = sysfs / "kernel/irq" / interrupt;
  fs::create_directories(list);
  fs::create_directories(details);
  std::ofstream(list / interrupt) << "msix\n";
  std::ofstream(details / "per_cpu_count") << counts << "\n";
}

Cores cores_of(pthread_t thread) {
  cpu_set_t allowed;
  REQUIRE(pthread_getaffinity_np(thread, sizeof(allowed), &allowed) == 0);
  Cores cores;
  for (unsigned core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.insert(core);
  }
  return cores;
}

void confine_caller_to(const Cores& cores) {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  for (const unsigned core : cores) CPU_SET(core, &allowed);
  REQUIRE(sched_setaffinity(0, sizeof(allowed), &allowed) == 0);
}

}  // namespace

TEST_CASE("the cores that take the GPUs' interrupts are those whose counts grow") {
  const test::Folder folder;
  const fs::path sysfs = folder / "sys";
  set_counts(sysfs, "nvidia/0000:01:00.0", "42", "14,0,0,0");
  set_counts(sysfs, "nvidia/0000:01:00.0", "43", "0,0,0,0");
  std::ofstream(sysfs / "bus/pci/drivers/nvidia/bind") << "";
  GpuInterrupts interrupts(sysfs, 0s);
  GpuInterrupts cached(sysfs, 1h);
  CHECK(interrupts.cores().empty());

  set_counts(sysfs, "nvidia/0000:01:00.0", "43", "0,0,5000000000,0");
  set_counts(sysfs, "nvme/0000:02:00.0", "44", "0,900,0,0");
  CHECK(interrupts.cores() == Cores{2});
  CHECK(cached.cores().empty());

  set_counts(sysfs, "nvidia/0000:01:00.0", "43", "0,7,5000000000,0");  // It has been moved.
  set_counts(sysfs, "nvidia/0000:03:00.0", "45", "0,0,0,1");
  CHECK(interrupts.cores() == Cores{1, 3});
  CHECK(interrupts.cores().empty());

  set_counts(sysfs, "nvidia/0000:03:00.0", "45", "unknown");
  CHECK(interrupts.cores().empty());
  fs::remove_all(sysfs);
  CHECK(interrupts.cores().empty());
}

TEST_CASE("a receiving thread keeps off a busy core, within the cores that it was given") {
  const Cores all = cores_of(pthread_self());
  if (all.size() < 2) {
    MESSAGE("It needs two cores");
    return;
  }
  const unsigned first = *all.begin();
  const unsigned last = *all.rbegin();
  const auto all_but = [&](unsigned core) {
    Cores rest = all;
    rest.erase(core);
    return rest;
  };

  ReceivingThreads threads;
  std::thread([&] { threads.add_caller(); }).join();
  std::promise<void> added;
  std::promise<void> done;
  std::thread receiver([&] {
    threads.add_caller();
    added.set_value();
    done.get_future().wait();
  });
  added.get_future().wait();
  const auto cores_beside = [&](const Cores& busy) {
    threads.keep_off(busy);
    return cores_of(receiver.native_handle());
  };

  CHECK(cores_beside({first}) == all_but(first));
  CHECK(cores_of(pthread_self()) == all);
  CHECK(cores_beside({last, 100'000}) == all_but(last));
  CHECK(cores_beside({}) == all);
  CHECK(cores_beside({first}) == all_but(first));
  CHECK(cores_beside(all) == all);

  confine_caller_to({first});
  CHECK(cores_beside({last}) == Cores{first});
  CHECK(cores_beside({first}) == Cores{first});
  confine_caller_to(all);
  done.set_value();
  receiver.join();
}

}  // namespace cudaring::camera
