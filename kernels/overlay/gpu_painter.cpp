#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/arithmetic.hpp"
#include "cuda/kernel_code.hpp"
#include "kernels/overlay/painter.hpp"
#include "overlay_code.h"

namespace cudaring::overlay {
namespace {

using OwnedMemory = std::shared_ptr<std::byte>;

OwnedMemory device_memory(const Context& context, size_t bytes) {
  const cuda::Scope scope(context);
  CUdeviceptr address = 0;
  CUDA_CALL(cuMemAlloc, &address, bytes);
  return {cuda::pointer(address), [context](std::byte* data) {
            const cuda::Scope freeing(context);
            CUDA_TEARDOWN(cuMemFree, cuda::address(data));
          }};
}

OwnedMemory pinned_memory(const Context& context, size_t bytes) {
  const cuda::Scope scope(context);
  void* address = nullptr;
  CUDA_CALL(cuMemAllocHost, &address, bytes);
  return {static_cast<std::byte*>(address), [context](std::byte* data) {
            const cuda::Scope freeing(context);
            CUDA_TEARDOWN(cuMemFreeHost, static_cast<void*>(data));
          }};
}

/// Takes as many from the front of `shapes` as fit in one launch, with their texts.
ShapeList take_list(std::span<const Shape>& shapes, std::span<const Text> texts) {
  ShapeList list{};
  uint32_t text_count = 0;
  for (Shape shape : shapes.first(std::min<size_t>(shapes.size(), ShapeList::most_shapes))) {
    if (text_count + shape.text_count > ShapeList::most_texts) break;
    std::ranges::copy(texts.subspan(shape.first_text, shape.text_count), list.texts + text_count);
    shape.first_text = std::exchange(text_count, text_count + shape.text_count);
    list.shapes[list.count++] = shape;
  }
  shapes = shapes.subspan(list.count);
  return list;
}

class GpuPainter final : public Painter {
 public:
  GpuPainter(size_t mask_bytes, Context context, Stream stream)
      : context_(std::move(context)),
        stream_(stream),
        module_(cuda::load_module(context_, overlay_code)),
        masks_(device_memory(context_, mask_bytes)),
        staging_(pinned_memory(context_, mask_bytes)) {
    const cuda::Scope scope(context_);
    CUDA_CALL(cuModuleGetFunction, &for_bytes_, module_.get(), "overlay_8");
    CUDA_CALL(cuModuleGetFunction, &for_words_, module_.get(), "overlay_16");
  }

  ~GpuPainter() override {
    const cuda::Scope scope(context_);
    CUDA_TEARDOWN(cuStreamSynchronize, stream_);
  }

  void store_mask(size_t offset, Bytes mask) override {
    if (offset < uploaded_bytes_) {
      const cuda::Scope scope(context_);
      CUDA_CALL(cuEventSynchronize, uploaded_.get());
      uploaded_bytes_ = offset;
    }
    std::memcpy(staging_.get() + offset, mask.data(), mask.size());
    stored_bytes_ = offset + mask.size();
  }

  void paint(const Canvas& canvas, std::span<const Shape> shapes, std::span<const Text> texts,
             std::span<const Stream> users) override {
    const cuda::Scope scope(context_);
    upload_new_masks();
    for (Stream user : users) order(user, stream_);

    // The shapes travel as a launch's arguments, so they need no upload. If they are too many for
    // one launch, the rest are painted in place by further ones.
    Canvas pass = canvas;
    do {
      launch(pass, take_list(shapes, texts));
      for (CanvasPlane& plane : pass.planes) {
        plane.source = plane.target;
        plane.source_stride = plane.target_stride;
      }
    } while (!shapes.empty());

    for (Stream user : users) order(stream_, user);
  }

 private:
  void upload_new_masks() {
    if (stored_bytes_ == uploaded_bytes_) return;
    CUDA_CALL(cuMemcpyHtoDAsync, cuda::address(masks_.get() + uploaded_bytes_),
              staging_.get() + uploaded_bytes_, stored_bytes_ - uploaded_bytes_, stream_);
    CUDA_CALL(cuEventRecord, uploaded_.get(), stream_);
    uploaded_bytes_ = stored_bytes_;
  }

  /// Makes later work on `second` wait for the work that `first` has now.
  void order(Stream first, Stream second) {
    if (cuda::same_stream(first, second)) return;
    CUDA_CALL(cuEventRecord, reached_.get(), first);
    CUDA_CALL(cuStreamWaitEvent, second, reached_.get(), 0);
  }

  void launch(Canvas canvas, ShapeList list) {
    const auto tiles = [&](int CanvasPlane::* size, int tile_size) {
      const int most = std::ranges::max(canvas.planes, {}, size).*size;
      return static_cast<unsigned>(round_up(most, tile_size) / tile_size);
    };
    const std::byte* masks = masks_.get();
    std::array<void*, 3> arguments{&canvas, &list, static_cast<void*>(&masks)};
    CUDA_CALL(cuLaunchKernel, canvas.sample_bytes == 1 ? for_bytes_ : for_words_,
              tiles(&CanvasPlane::row_bytes, tile_bytes), tiles(&CanvasPlane::rows, tile_rows),
              canvas.plane_count, tile_threads, 1, 1, 0, stream_, arguments.data(), nullptr);
  }

  Context context_;
  Stream stream_;
  cuda::OwnedModule module_;
  CUfunction for_bytes_ = nullptr;
  CUfunction for_words_ = nullptr;
  cuda::OwnedEvent reached_ = cuda::make_event(context_);

  OwnedMemory masks_;
  OwnedMemory staging_;  // The same bytes in pinned memory, from which a copy never blocks.
  size_t stored_bytes_ = 0;
  size_t uploaded_bytes_ = 0;
  cuda::OwnedEvent uploaded_ = cuda::make_event(context_);
};

}  // namespace

std::unique_ptr<Painter> gpu_painter(size_t mask_bytes, const Context& context, Stream stream) {
  return std::make_unique<GpuPainter>(mask_bytes, context, stream);
}

}  // namespace cudaring::overlay
