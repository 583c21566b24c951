#pragma once

#include <cstddef>

namespace cudaring {

constexpr size_t round_up(size_t value, size_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

}  // namespace cudaring
