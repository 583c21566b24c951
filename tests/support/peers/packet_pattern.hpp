// The stream of the test producer of packets. A packet has its number in FrameInfo::offset, and
// that tells all else about it.
#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "cudaring/common.hpp"

namespace cudaring::peers {

inline constexpr uint64_t keyframe_distance = 5;
inline constexpr size_t most_packet_bytes = size_t{1} << 20;

inline bool is_keyframe(uint64_t number) {
  return number % keyframe_distance == 0;
}

/// The bytes count up modulo a prime. They start at the sum of the number and the size, so that a
/// packet that is cut short is wrong too.
inline Bytes packet_pattern(uint64_t number, size_t size) {
  constexpr size_t prime = 251;
  static const std::vector<std::byte> counting = [] {
    std::vector<std::byte> bytes(most_packet_bytes + prime);
    std::byte* const data = bytes.data();
    for (size_t i = 0; i < prime; ++i) data[i] = static_cast<std::byte>(i);
    // Doubled, since a loop over every byte is slow under a sanitizer.
    for (size_t done = prime; done < bytes.size(); done *= 2) {
      std::memcpy(data + done, data, std::min(done, bytes.size() - done));
    }
    return bytes;
  }();
  return Bytes(counting).subspan((number + size) % prime, std::min(size, most_packet_bytes));
}

}  // namespace cudaring::peers
