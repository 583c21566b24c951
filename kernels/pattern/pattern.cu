#include "pattern_word.hpp"

using cudaring::kernels::pattern_word;
using cudaring::kernels::Planes;

namespace {

// The grid's y is the plane. Blocks share out the rows, and threads the words of a row. `visit`
// gets an address, the pattern's word there, and how many of its bytes lie in the row.
template <class Visit>
__device__ void for_each_word(const Planes& planes, uint32_t frame, Visit visit) {
  const uint32_t plane = blockIdx.y;
  const uint32_t row_bytes = planes.row_bytes[plane];
  for (uint32_t row = blockIdx.x; row < planes.rows[plane]; row += gridDim.x) {
    auto* const start =
        reinterpret_cast<uint8_t*>(planes.address[plane]) + size_t{row} * planes.stride[plane];
    for (uint32_t at = 4 * threadIdx.x; at < row_bytes; at += 4 * blockDim.x) {
      visit(start + at, pattern_word(frame, plane, row, at / 4), min(4U, row_bytes - at));
    }
  }
}

__device__ bool is_whole_word(const uint8_t* at, uint32_t bytes) {
  return bytes == 4 && reinterpret_cast<uint64_t>(at) % 4 == 0;
}

__device__ uint64_t clock_ns() {
  uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

}  // namespace

extern "C" __global__ void fill(Planes planes, uint32_t frame) {
  for_each_word(planes, frame, [](uint8_t* at, uint32_t word, uint32_t bytes) {
    if (is_whole_word(at, bytes)) {
      *reinterpret_cast<uint32_t*>(at) = word;
    } else {
      for (uint32_t i = 0; i < bytes; ++i) at[i] = word >> (8 * i);
    }
  });
}

// Sets `*torn` if a byte differs from the pattern.
extern "C" __global__ void verify(Planes planes, uint32_t frame, uint32_t* torn) {
  bool wrong = false;
  for_each_word(planes, frame, [&](const uint8_t* at, uint32_t word, uint32_t bytes) {
    if (is_whole_word(at, bytes)) {
      wrong |= *reinterpret_cast<const uint32_t*>(at) != word;
    } else {
      for (uint32_t i = 0; i < bytes; ++i) wrong |= at[i] != static_cast<uint8_t>(word >> (8 * i));
    }
  });
  if (__syncthreads_or(wrong) && threadIdx.x == 0) *torn = 1;
}

// Keeps its stream busy.
extern "C" __global__ void work(uint64_t duration_ns) {
  for (const uint64_t start = clock_ns(); clock_ns() - start < duration_ns;) {
  }
}
