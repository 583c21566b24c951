#pragma once

#include <cstddef>

namespace cudaring::os {

/// While this object exists, fork() replaces a shared mapping in the child with a private copy. So
/// a pointer from before the fork still shows the same pixels after the parent has released the
/// slot. If there is no memory for the copy, reading it faults.
class ForkSnapshot {
 public:
  /// `data` and `size` are those of a whole mapping, which has to outlive this object.
  ForkSnapshot(std::byte* data, size_t size);
  ForkSnapshot(const ForkSnapshot&) = delete;
  ForkSnapshot& operator=(const ForkSnapshot&) = delete;
  ~ForkSnapshot();

 private:
  struct List;

  std::byte* const data_;
  const size_t size_;
  void* copy_ = nullptr;  // Only during a fork.
  // An intrusive list of all snapshots, so that the per-frame path allocates nothing.
  ForkSnapshot* previous_ = nullptr;
  ForkSnapshot* next_ = nullptr;
};

}  // namespace cudaring::os
