// The first exchange on a connection, from the side that connects: a consumer or an observer.
#pragma once

#include <optional>
#include <string>

#include "os/address.hpp"
#include "os/trust.hpp"
#include "link/messages.hpp"

namespace cudaring::control {

/// Connects and says hello. Gives nothing while no producer listens; `absence` then says why.
/// An observer passes no `trust`, since it takes no frames.
std::optional<os::Socket> say_hello(const os::Address& address, ring::Hello hello,
                                    const os::Trust* trust, std::string& absence);

/// Throws the refusal, if the answer is one.
void check_not_refused(const std::string& address, const ring::Message& answer);

}  // namespace cudaring::control
