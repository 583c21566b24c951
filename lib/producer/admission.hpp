#pragma once

#include "os/socket.hpp"
#include "producer/producer_state.hpp"

namespace cudaring::producer {

/// Answers the first message on a connection, with a Report or a Welcome. An admitted consumer's
/// socket moves into the state. The reason for a refusal is thrown.
void answer_hello(ProducerState& state, os::Socket& socket, Bytes message);

/// Tells a peer why it is about to be hung up on, if its socket has room.
void send_refusal(const os::Socket& socket, const Error& reason);

}  // namespace cudaring::producer
