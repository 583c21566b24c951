#include "exit.hpp"

#include <cstdlib>
#include <string>

namespace cudaring::python {

void end_with_exit_status(std::shared_ptr<Producer> producer) {
  using Kept = std::shared_ptr<Producer>;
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
