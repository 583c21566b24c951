#pragma once

#include <cstddef>

namespace cudaring::os {

/// While it exists, a forked child gets a private copy of a shared mapping in that mapping's
/// place. So a pointer from before the fork goes on showing the same pixels, when the parent has
/// long since given the slot back. If there is no memory for the copy, reading it faults.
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
  // All of them are linked, so that a frame's path allocates nothing for this.
  ForkSnapshot* previous_ = nullptr;
  ForkSnapshot* next_ = nullptr;
};

}  // namespace cudaring::os
