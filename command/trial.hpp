#pragma once

#include <string>

#include "cudaring/common.hpp"

namespace cudaring::command {

/// How the consumer reads the pixels. On a GPU, `batch` also loads and runs the kernels.
enum class Reading : uint8_t { copy, batch };

/// Moves frames between two child processes and compares every byte. Returns what went wrong, or
/// nothing. It forks, so this process must have no other thread and must not have used CUDA.
std::string try_ring(Memory memory, SyncMode sync_mode, Reading reading = Reading::copy);

}  // namespace cudaring::command
