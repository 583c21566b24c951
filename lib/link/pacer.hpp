// Waiting for lossless consumers, which is the only time that a consumer holds its producer up.
#pragma once

#include <functional>

#include "link/producer_base.hpp"

namespace cudaring::control {

/// The slow part of pace(), after a first attempt has met that obstacle.
Status wait_out(ProducerBase& state, Obstacle obstacle, Deadline deadline,
                const std::function<Obstacle()>& attempt);

/// Calls `attempt` until it meets no Obstacle, or gives up with Status::timeout or
/// Status::interrupted. Throws if the producer had already stopped. For one thread at a time.
template <class Attempt>
Status pace(ProducerBase& state, Deadline deadline, Attempt attempt) {
  Obstacle obstacle = attempt();
  return obstacle ? wait_out(state, std::move(obstacle), deadline, std::ref(attempt)) : Status::ok;
}

}  // namespace cudaring::control
