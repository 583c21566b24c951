#include "base/probe.hpp"

namespace cudaring::probe {

void step(std::string_view /*name*/) noexcept {}

bool removed(std::string_view /*protection*/) noexcept {
  return false;
}

}  // namespace cudaring::probe
