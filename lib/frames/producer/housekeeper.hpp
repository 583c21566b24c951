#pragma once

#include "frames/producer/producer_state.hpp"

namespace cudaring::producer {

/// The control thread's chores for a ring of slots: it checks that the GPU is well, and gives back
/// spare slots.
class Housekeeper {
 public:
  explicit Housekeeper(ProducerState& state) : state_(state) {}

  /// Does the chores if they are due, and says when they are next.
  Deadline operator()();

 private:
  void do_chores();

  ProducerState& state_;
  Deadline next_chores_;
  uint64_t activity_seen_ = 0;
};

}  // namespace cudaring::producer
