// Copies a frame and paints shapes on the copy, in one pass. Each block takes a tile of one plane
// into shared memory, and paints the shapes that touch it in their order. So overlapping shapes
// give the same result every time, and a tile with no shape costs only its copy.
#include "shapes.hpp"

using namespace cudaring::overlay;

namespace {

using Chunk = uint4;  // What one thread loads and stores.
constexpr int chunk_bytes = sizeof(Chunk);
constexpr int chunks_in_row = tile_bytes / chunk_bytes;
constexpr int warp_threads = 32;
constexpr int warps = ShapeList::most_shapes / warp_threads;  // That test a shape in each thread.
static_assert(chunks_in_row * tile_rows == tile_threads && ShapeList::most_shapes <= tile_threads);

__device__ bool is_whole_chunk(const uint8_t* at, int bytes) {
  return bytes >= chunk_bytes && reinterpret_cast<uint64_t>(at) % chunk_bytes == 0;
}

__device__ void copy_bytes(uint8_t* to, const uint8_t* from, int bytes) {
#pragma unroll 1
  for (int i = 0; i < bytes; ++i) to[i] = from[i];
}

__device__ bool touches(const Shape shape, const CanvasPlane& plane, const Area& tile) {
  if (area_of(shape, plane).within(tile).is_empty()) return false;
  return shape.thickness == 0 || !area_of(shape, plane, shape.thickness).contains(tile);
}

template <class Sample>
__device__ __forceinline__ void copy_and_paint(const Canvas& canvas, const ShapeList& list,
                                               const uint8_t* masks) {
  __shared__ Chunk tile[tile_threads];
  __shared__ uint32_t touching[warps];  // A bit for each shape.

  const CanvasPlane plane = canvas.planes[blockIdx.z];
  const int thread = threadIdx.x;
  const int left = blockIdx.x * tile_bytes;
  const int top = blockIdx.y * tile_rows;
  if (left >= plane.row_bytes || top >= plane.rows) return;  // The whole block does.
  constexpr int sample_bytes = sizeof(Sample);
  const Area window{left / sample_bytes, top,
                    min(left + tile_bytes, plane.row_bytes) / sample_bytes,
                    min(top + tile_rows, plane.rows)};

  const int row = top + (thread / chunks_in_row);
  const int offset = left + ((thread % chunks_in_row) * chunk_bytes);
  const int bytes = row < plane.rows ? min(plane.row_bytes - offset, chunk_bytes) : 0;
  const uint8_t* const from = plane.source + (uint64_t(row) * plane.source_stride) + offset;
  uint8_t* const to = plane.target + (uint64_t(row) * plane.target_stride) + offset;
  auto* const own = reinterpret_cast<uint8_t*>(&tile[thread]);

  // The load is started first, so that the shapes are tested while it is under way.
  Chunk chunk{};
  if (is_whole_chunk(from, bytes)) chunk = *reinterpret_cast<const Chunk*>(from);
  const bool is_touched = thread < list.count && touches(list.shapes[thread], plane, window);
  const uint32_t votes = __ballot_sync(~0U, is_touched);
  if (thread % warp_threads == 0 && thread < ShapeList::most_shapes)
    touching[thread / warp_threads] = votes;
  tile[thread] = chunk;
  if (!is_whole_chunk(from, bytes)) copy_bytes(own, from, bytes);

  if (__syncthreads_or(is_touched)) {
    // The block's threads share out the samples of each area.
    const auto walk = [&](const Area& wanted, auto paint) {
      const Area area = wanted.within(window);
      if (area.is_empty()) return;
      const uint32_t width = area.right - area.left;
      const uint32_t count = width * (area.bottom - area.top);
      for (uint32_t index = thread; index < count; index += tile_threads) {
        const int y = area.top + static_cast<int>(index / width);
        const int x = area.left + static_cast<int>(index % width);
        const int group = plane.channels == 3 ? x / 3 : x >> (plane.channels / 2);
        Sample* const line = reinterpret_cast<Sample*>(&tile[(y - top) * chunks_in_row]);
        line[x - window.left] =
            paint(group << plane.x_shift, y << plane.y_shift, x - (group * plane.channels));
      }
    };
#pragma unroll 1
    for (int warp = 0; warp < warps; ++warp) {
      for (uint32_t rest = touching[warp]; rest != 0; rest &= rest - 1) {
        const Shape shape = list.shapes[(warp * warp_threads) + __ffs(rest) - 1];
        paint_shape(shape, list.texts, canvas, plane, masks, walk);
        __syncthreads();
      }
    }
  } else if (plane.source == plane.target) {
    return;
  }

  if (is_whole_chunk(to, bytes)) {
    *reinterpret_cast<Chunk*>(to) = tile[thread];
  } else {
    copy_bytes(to, own, bytes);
  }
}

}  // namespace

// The grid's x and y count tiles, and its z is the plane.

extern "C" __global__ void __launch_bounds__(tile_threads)
    overlay_8(const Canvas canvas, const ShapeList list, const uint8_t* masks) {
  copy_and_paint<uint8_t>(canvas, list, masks);
}

extern "C" __global__ void __launch_bounds__(tile_threads)
    overlay_16(const Canvas canvas, const ShapeList list, const uint8_t* masks) {
  copy_and_paint<uint16_t>(canvas, list, masks);
}
