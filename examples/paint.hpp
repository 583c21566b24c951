// The picture that appsrc_producer publishes.
#pragma once

#include <cstdint>

struct CUstream_st;

/// An RGBA image, on the GPU or in host memory.
struct Canvas {
  uint8_t* pixels;
  int stride;
  int width;
  int height;
};

/// Launches a kernel in the current CUDA context. Returns what went wrong, or null.
const char* paint_on_gpu(Canvas canvas, int frame, CUstream_st* stream);

void paint_on_cpu(Canvas canvas, int frame);
