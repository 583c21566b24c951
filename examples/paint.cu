#include "paint.hpp"

namespace {

__host__ __device__ void paint_pixel(Canvas canvas, int frame, int x, int y) {
  auto* row = reinterpret_cast<uchar4*>(canvas.pixels + y * canvas.stride);
  row[x] = make_uchar4(x + frame, y, frame, 255);
}

__global__ void paint(Canvas canvas, int frame) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  if (x < canvas.width) paint_pixel(canvas, frame, x, blockIdx.y);
}

}  // namespace

const char* paint_on_gpu(Canvas canvas, int frame, CUstream_st* stream) {
  paint<<<dim3((canvas.width + 127) / 128, canvas.height), 128, 0, stream>>>(canvas, frame);
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

void paint_on_cpu(Canvas canvas, int frame) {
  for (int y = 0; y < canvas.height; ++y) {
    for (int x = 0; x < canvas.width; ++x) paint_pixel(canvas, frame, x, y);
  }
}
