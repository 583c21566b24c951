#pragma once

#include "os/shared_memory.hpp"

namespace cudaring::os {

/// Shared memory whose owner can tell, with no help from its readers, when the last has let go.
///
/// Each reader gets the memfd opened anew, with a shared flock() on it. The kernel drops that lock
/// with the last descriptor and the last mapping that came of it, wherever those are: unread in a
/// socket, in a frozen process, or in a forked child. Not thread-safe.
class TrackedMemory : public SharedMemory {
 public:
  TrackedMemory(const char* name, size_t size) : SharedMemory(name, size, Access::read) {}

  /// A descriptor to send to one reader. It is empty if the system refuses, as with no /proc. Send
  /// `fd` then: has_readers() stays true for good.
  [[nodiscard]] Fd open_for_reader();

  [[nodiscard]] bool has_readers() const;

 private:
  bool has_untracked_reader_ = false;
};

}  // namespace cudaring::os
