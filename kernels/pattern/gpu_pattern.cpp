#include <algorithm>
#include <array>

#include "cuda/kernel_code.hpp"
#include "pattern.hpp"
#include "pattern_code.h"
#include "pattern_word.hpp"

namespace cudaring::kernels {
namespace {

Planes describe(const std::byte* data, const Layout& layout) {
  Planes planes{};
  for (size_t i = 0; i < layout.planes.size(); ++i) {
    planes.address[i] = cuda::address(data + layout.planes[i].offset);
    planes.stride[i] = layout.planes[i].stride;
    planes.row_bytes[i] = layout.planes[i].row_bytes;
    planes.rows[i] = layout.planes[i].rows;
  }
  return planes;
}

class GpuPattern final : public Pattern {
 public:
  explicit GpuPattern(Context context)
      : context_(std::move(context)), module_(cuda::load_module(context_, pattern_code)) {
    const cuda::Scope scope(context_);
    CUmodule module = module_.get();
    CUDA_CALL(cuModuleGetFunction, &fill_, module, "fill");
    CUDA_CALL(cuModuleGetFunction, &verify_, module, "verify");
    CUDA_CALL(cuModuleGetFunction, &work_, module, "work");
    for (cuda::OwnedEvent& event : verified_) event = cuda::make_event(context_);
    void* verdicts = nullptr;
    CUDA_CALL(cuMemAllocHost, &verdicts, checks * sizeof *torn_);
    torn_ = static_cast<uint32_t*>(verdicts);
  }

  ~GpuPattern() override {
    const cuda::Scope scope(context_);
    CUDA_TEARDOWN(cuMemFreeHost, torn_);  // It waits for the kernels that write there.
  }

  void work(std::chrono::nanoseconds duration, Stream stream) override {
    if (duration.count() > 0) launch(work_, {1, 1, 1}, stream, uint64_t(duration.count()));
  }

  void fill(std::byte* data, const Layout& layout, uint64_t frame, Stream stream) override {
    launch(fill_, shape_for(layout), stream, describe(data, layout), uint32_t(frame));
  }

  void verify(size_t check, const std::byte* data, const Layout& layout, uint64_t frame,
              Stream stream) override {
    const cuda::Scope scope(context_);
    CUevent verified = verified_.at(check).get();
    torn_[check] = 0;
    launch(verify_, shape_for(layout), stream, describe(data, layout), uint32_t(frame),
           &torn_[check]);
    CUDA_CALL(cuEventRecord, verified, stream);
  }

  bool torn(size_t check) override {
    const cuda::Scope scope(context_);
    CUDA_CALL(cuEventSynchronize, verified_.at(check).get());
    return torn_[check] != 0;
  }

 private:
  struct Shape {
    unsigned blocks;
    unsigned planes;
    unsigned threads;
  };

  static Shape shape_for(const Layout& layout) {
    return {std::min(layout.height, 1024U), static_cast<unsigned>(layout.planes.size()), 256};
  }

  template <class... Arguments>
  void launch(CUfunction kernel, Shape shape, Stream stream, Arguments... arguments) {
    const cuda::Scope scope(context_);
    std::array<void*, sizeof...(Arguments)> pointers{&arguments...};
    CUDA_CALL(cuLaunchKernel, kernel, shape.blocks, shape.planes, 1, shape.threads, 1, 1, 0, stream,
              pointers.data(), nullptr);
  }

  Context context_;
  cuda::OwnedModule module_;
  CUfunction fill_ = nullptr;
  CUfunction verify_ = nullptr;
  CUfunction work_ = nullptr;
  std::array<cuda::OwnedEvent, checks> verified_;
  uint32_t* torn_ = nullptr;  // Pinned host memory, which the kernel writes.
};

}  // namespace

std::unique_ptr<Pattern> gpu_pattern(const Context& context) {
  return std::make_unique<GpuPattern>(context);
}

}  // namespace cudaring::kernels
