#pragma once

#include "os/shared_memory.hpp"

namespace cudaring::os {

/// Shared memory whose owner can tell, with no help from the readers, when all have released it.
///
/// Each reader gets the memfd reopened, with a shared flock() on it. The kernel drops that lock
/// when the last descriptor and mapping of that open file are gone, wherever they are: unread in a
/// socket, in a frozen process, or in a forked child. Not thread-safe.
class TrackedMemory : public SharedMemory {
 public:
  TrackedMemory(const char* name, size_t size) : SharedMemory(name, size, Access::read) {}

  /// A descriptor to send to one reader. It is empty if reopening fails, as with no /proc. Send
  /// `fd` instead then, and has_readers() stays true permanently.
  [[nodiscard]] Fd open_for_reader();

  [[nodiscard]] bool has_readers() const;

 private:
  bool has_untracked_reader_ = false;
};

}  // namespace cudaring::os
