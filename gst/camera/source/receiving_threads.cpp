#include "gst/camera/source/receiving_threads.hpp"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <utility>

namespace cudaring::camera {

void ReceivingThreads::add_caller() {
  const Lock lock(mutex_);
  threads_.insert(pid_t(syscall(SYS_gettid)));
}

void ReceivingThreads::keep_off(const Cores& busy) {
  const bool was_any_busy = std::exchange(was_any_busy_, !busy.empty());
  if (busy.empty() && !was_any_busy) return;

  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return;
  cpu_set_t chosen = allowed;
  for (const unsigned core : busy) CPU_CLR(core, &chosen);
  if (2 * CPU_COUNT(&chosen) < CPU_COUNT(&allowed)) chosen = allowed;
  // Where a sandbox refuses this, the threads only stay where they are.
  for (const pid_t thread : living()) sched_setaffinity(thread, sizeof(chosen), &chosen);
}

/// Forgets the threads that have exited, since another process may be given their ids.
std::set<pid_t> ReceivingThreads::living() {
  const Lock lock(mutex_);
  std::erase_if(threads_,
                [](pid_t thread) { return syscall(SYS_tgkill, getpid(), thread, 0) != 0; });
  return threads_;
}

}  // namespace cudaring::camera
