#pragma once

#include "os/socket.hpp"
#include "frames/producer/producer_state.hpp"
#include "link/messages.hpp"

namespace cudaring::producer {

/// Answers an observer with a Report, and a consumer with a Welcome. An admitted consumer's socket
/// moves into the state. The reason for a refusal is thrown.
void answer_hello(ProducerState& state, os::Socket& socket, const ring::Hello& hello);

}  // namespace cudaring::producer
