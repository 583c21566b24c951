#pragma once

#include "cudaring/consumer.hpp"
#include "link/messages.hpp"

namespace cudaring::consumer {

/// The CUDA context in which to map that producer's frames, or a null one for host memory. Throws
/// if the ring is not where the options need it, or on a GPU that this process cannot see.
Context context_for(const ring::Welcome& welcome, const ConsumerOptions& options);

}  // namespace cudaring::consumer
