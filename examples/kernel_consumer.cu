// Sums the first plane of each frame with a kernel, on a stream of its own.
//
//   nvcc -std=c++20 kernel_consumer.cu $(pkg-config --cflags --libs cudaring) -o kernel_consumer
//   ./kernel_consumer /tmp/camera
#include <cstdio>
#include <cudaring/cudaring.hpp>

namespace {

/// One block for each row.
__global__ void add_rows(const std::byte* pixels, cudaring::Plane plane, unsigned long long* sum) {
  const std::byte* row = pixels + plane.offset + blockIdx.x * plane.stride;
  unsigned long long part = 0;
  for (size_t x = threadIdx.x; x < plane.row_bytes; x += blockDim.x) {
    part += static_cast<unsigned>(row[x]);
  }
  atomicAdd(sum, part);
}

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

void sum_frames(const char* address) {
  cudaring::Consumer consumer(
      {.address = address, .delivery = cudaring::Delivery::lossless, .require_gpu = true});
  cudaring::Frame frame;
  if (consumer.next(frame) != cudaring::Status::ok) return;

  // The first frame says which GPU the producer is on.
  cudaStream_t stream = nullptr;
  unsigned long long* gpu_sum = nullptr;
  check(cudaSetDevice(frame.device()));
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  check(cudaMalloc(&gpu_sum, sizeof *gpu_sum));

  do {
    const unsigned long long sequence = frame.sequence();
    const cudaring::Plane plane = frame.layout().planes[0];
    const std::byte* pixels = frame.read_on(stream);  // The stream waits for the producer's work.
    check(cudaMemsetAsync(gpu_sum, 0, sizeof *gpu_sum, stream));
    add_rows<<<plane.rows, 128, 0, stream>>>(pixels, plane, gpu_sum);
    check(cudaGetLastError());
    frame.release();  // Safe already: the slot goes back when the kernel has ended.

    unsigned long long sum = 0;
    check(cudaMemcpyAsync(&sum, gpu_sum, sizeof sum, cudaMemcpyDeviceToHost, stream));
    check(cudaStreamSynchronize(stream));
    std::printf("frame %llu: sum %llu\n", sequence, sum);
  } while (consumer.next(frame) == cudaring::Status::ok);

  check(cudaFree(gpu_sum));
  check(cudaStreamDestroy(stream));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("Usage: kernel_consumer ADDRESS\n", stderr);
    return 2;
  }
  try {
    sum_frames(argv[1]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
