#pragma once

#include <array>
#include <string>
#include <string_view>

#include "base/enum_names.hpp"

namespace cudaring::camera {

/// docs/cameras.md says what each means.
enum class State : uint8_t {
  connecting,
  live,
  overloaded,
  absent,
  refused,
  silent,
  broken,
  stopped
};

constexpr auto names_of(State) {
  return std::to_array<std::string_view>(
      {"connecting", "live", "overloaded", "absent", "refused", "silent", "broken", "stopped"});
}

struct CameraStatus {
  State state = State::connecting;
  std::string error;

  bool operator==(const CameraStatus&) const = default;
};

}  // namespace cudaring::camera
