#pragma once

#include <sys/types.h>

#include "gst/camera/source/gpu_interrupts.hpp"

namespace cudaring::camera {

/// The threads that receive one connection's packets, and the cores that they may run on.
///
/// With hundreds of decoders, the GPU's interrupts fill a whole core. Linux still puts threads
/// there, and one can then wait for hundreds of milliseconds. So these threads keep off that core.
/// Moving the decoders' threads too costs frames: see docs/reference/performance.md.
class ReceivingThreads {
 public:
  /// Adds the calling thread, unless it is known. Thread-safe.
  void add_caller();

  /// Gives the threads the caller's own cores, except those in `busy`. If that would leave fewer
  /// than half, they get them all. So `taskset` and a container's limits still hold. Only one
  /// thread may call this.
  void keep_off(const Cores& busy);

 private:
  [[nodiscard]] std::set<pid_t> living();

  bool was_any_busy_ = false;

  Mutex mutex_;
  std::set<pid_t> threads_ GUARDED_BY(mutex_);
};

}  // namespace cudaring::camera
