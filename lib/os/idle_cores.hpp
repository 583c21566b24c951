#pragma once

namespace cudaring::os {

/// How many of the machine's cores had nothing to run at the last sample. The caller's own is not
/// among them. Before the first sample, and where the system does not tell, all the others count as
/// idle. It makes no system call.
unsigned idle_cores() noexcept;

/// Takes a sample, unless the process has a recent one. Call it from a background task.
void sample_idle_cores() noexcept;

}  // namespace cudaring::os
