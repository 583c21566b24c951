#pragma once

#include <string>

#include "cudaring/common.hpp"

namespace cudaring::command {

/// Moves frames between two child processes and compares every byte. Returns what went wrong, or
/// nothing. It forks, so this process must have no other thread and must not have used CUDA.
std::string try_ring(Memory memory, SyncMode sync_mode);

}  // namespace cudaring::command
