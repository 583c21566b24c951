#pragma once

#include "os/socket.hpp"
#include "producer/hub.hpp"

namespace cudaring::producer {

/// Answers the first message on a connection, with a Report or a Welcome. An admitted consumer's
/// socket moves into the hub. The reason for a refusal is thrown.
void answer_hello(Hub& hub, os::Socket& socket, Bytes message);

/// Tells a peer why it is about to be hung up on, if its socket has room.
void send_refusal(const os::Socket& socket, const Error& reason);

}  // namespace cudaring::producer
