#pragma once

#include <compare>
#include <cstdint>

namespace cudaring::camera {

/// A picture's place in the order of display.
struct PictureOrder {
  int64_t sequence = 0;  ///< Goes up when `count` starts afresh, as at an IDR picture.
  int64_t count = 0;     ///< The picture order count, or whatever stands in for it.

  auto operator<=>(const PictureOrder&) const = default;
};

}  // namespace cudaring::camera
