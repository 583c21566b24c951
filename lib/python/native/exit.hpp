#pragma once

#include <memory>

#include "cudaring/producer.hpp"

namespace cudaring::python {

/// Keeps a producer that the program never closed until the process exits, since only then is it
/// known whether the program failed. Consumers see an end after status 0, and else a loss.
void end_with_exit_status(std::shared_ptr<Producer> producer);

}  // namespace cudaring::python
