// A seam for tests. The library links probe.cpp, in which these do nothing. The tests link a second
// copy of the library with their own definitions, so no switch exists in what users run.
#pragma once

#include <string_view>

namespace cudaring::probe {

/// Marks a step of the protocol, at which a test can kill or freeze this process.
void step(std::string_view name) noexcept;

/// Whether a test has disabled this safeguard, to prove that its integrity check then fails.
bool removed(std::string_view protection) noexcept;

}  // namespace cudaring::probe
