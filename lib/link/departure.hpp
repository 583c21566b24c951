#pragma once

#include <string_view>

#include "link/event_queue.hpp"
#include "link/peer.hpp"

namespace cudaring::control {

/// A consumer that has hung up, or is being thrown out.
struct Departure {
  const Peer& peer;
  std::string_view printable_address;
  std::string_view fault;  ///< Why it is thrown out. Empty if it has hung up.
  bool was_pacing;
  bool said_goodbye;
};

/// Tells the application, and a consumer that is thrown out.
void announce(const Departure& departure, EventQueue& events);

}  // namespace cudaring::control
