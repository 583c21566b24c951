#pragma once

#include <memory>

#include "os/wait.hpp"

namespace cudaring::control {

/// What the consumers of a Batcher share, so that each needs few descriptors. One thread sleeps on
/// `sources` for all of them, and only ever polls them.
struct WaitGroup {
  os::ReadySet sources;  ///< Has each member's doorbell, by that member's tag.
  os::Wakeup wakeup;     ///< Signalled for any member. See ReaderWakeup::take_signal().
};

/// A consumer's place in a group. Most consumers are in none.
struct GroupMember {
  explicit operator bool() const { return group != nullptr; }

  std::shared_ptr<const WaitGroup> group;
  uint32_t tag = 0;
};

}  // namespace cudaring::control
