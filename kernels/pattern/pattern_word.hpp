// The test pattern, shared by the kernels and by their twins on the CPU.
#pragma once

#ifdef __CUDACC_RTC__  // NVRTC has no standard headers.
using uint8_t = unsigned char;
using uint32_t = unsigned;
using uint64_t = unsigned long long;
#define CUDARING_BOTH __device__
#else
#include <cstdint>
#define CUDARING_BOTH
#endif

namespace cudaring::kernels {

/// Bytes 4 * `column` to 4 * `column` + 3 of a row, lowest first. Each of them changes from one
/// frame to the next, and the word does not repeat for 2^32 frames.
CUDARING_BOTH inline uint32_t pattern_word(uint32_t frame, uint32_t plane, uint32_t row,
                                           uint32_t column) {
  uint32_t place = (plane * 0x27d4eb2fU) + (row * 0x85ebca6bU) + (column * 0xc2b2ae35U);
  place ^= place >> 15;
  return place + (frame * 0x9e3779b1U);
}

/// A frame, as the kernels take it.
struct Planes {
  uint64_t address[4];
  uint32_t stride[4];
  uint32_t row_bytes[4];
  uint32_t rows[4];
};

}  // namespace cudaring::kernels
