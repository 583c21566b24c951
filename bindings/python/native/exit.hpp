#pragma once

#include <cstdlib>
#include <memory>
#include <string>

namespace cudaring::python {

/// Keeps a producer that the program never closed until the process exits, since only then is it
/// known whether the program failed. Consumers see an end after status 0, and else a loss.
template <class AnyProducer>
void end_with_exit_status(std::shared_ptr<AnyProducer> producer) {
  using Kept = std::shared_ptr<AnyProducer>;
  // Exit handlers run newest first, so this one runs before the CUDA driver shuts down.
  on_exit(
      [](int status, void* data) noexcept {
        const std::unique_ptr<Kept> kept(static_cast<Kept*>(data));
        status == 0 ? (*kept)->close()
                    : (*kept)->abort("its program exited with status " + std::to_string(status));
      },
      new Kept(std::move(producer)));
}

}  // namespace cudaring::python
