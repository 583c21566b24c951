// What each enumerator is called in element properties, in Python, in JSON and in Fields.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "base/fail.hpp"
#include "cudaring/batcher.hpp"
#include "cudaring/consumer.hpp"

namespace cudaring {

// Each lists an enumeration's names, in the order of their numbers. The argument picks the list.

constexpr auto names_of(Memory) {
  return std::to_array<std::string_view>({"host", "cuda"});
}
constexpr auto names_of(SyncMode) {
  return std::to_array<std::string_view>({"timeline", "event", "stream"});
}
constexpr auto names_of(Delivery) {
  return std::to_array<std::string_view>({"drop-oldest", "latest", "lossless"});
}
constexpr auto names_of(Reconnect) {
  return std::to_array<std::string_view>({"auto", "never", "on-loss", "always"});
}
constexpr auto names_of(Join) {
  return std::to_array<std::string_view>({"next", "last"});
}
constexpr auto names_of(Fit) {
  return std::to_array<std::string_view>({"letterbox", "stretch", "crop"});
}
constexpr auto names_of(DataType) {
  return std::to_array<std::string_view>({"float32", "float16", "bfloat16", "uint8"});
}
constexpr auto names_of(TensorLayout) {
  return std::to_array<std::string_view>({"NCHW", "NHWC"});
}
constexpr auto names_of(Channels) {
  return std::to_array<std::string_view>({"RGB", "BGR", "GRAY"});
}
constexpr auto names_of(Interpolation) {
  return std::to_array<std::string_view>({"linear", "nearest", "antialias"});
}
constexpr auto names_of(RingState) {
  return std::to_array<std::string_view>(
      {"live", "absent", "stalled", "unusable", "held", "ended"});
}

constexpr auto names_of(RingKind) {
  return std::to_array<std::string_view>({"frames", "packets"});
}
constexpr auto names_of(Demand) {
  return std::to_array<std::string_view>({"nothing", "keyframes", "all"});
}

/// The states that a camera reports. Another producer may report any word.
enum class SourceState : uint8_t {
  connecting,
  live,
  overloaded,
  absent,
  refused,
  silent,
  broken,
  stopped
};
constexpr auto names_of(SourceState) {
  return std::to_array<std::string_view>(
      {"connecting", "live", "overloaded", "absent", "refused", "silent", "broken", "stopped"});
}

template <class Enum>
constexpr std::string_view name_of(Enum value) {
  const auto names = names_of(value);
  return static_cast<size_t>(value) < names.size() ? names[static_cast<size_t>(value)] : "unknown";
}

/// The enumerator of that name. If there is none, the error says what `option` may be.
template <class Enum>
Enum enumerator_named(std::string_view name, std::string_view option) {
  const auto names = names_of(Enum{});
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  std::string choices;
  for (const std::string_view choice : names) {
    choices += fmt::format("{}{}", choices.empty() ? "" : ", ", choice);
  }
  fail(ErrorCode::invalid_argument, "{} is \"{}\". Use one of: {}", option, name, choices);
}

}  // namespace cudaring
