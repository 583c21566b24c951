// Copies frames with shapes painted on them, on a GPU or on the CPU.
#pragma once

#include <memory>
#include <span>

#include "cudaring/common.hpp"
#include "kernels/overlay/shapes.hpp"

namespace cudaring::overlay {

/// Not thread-safe.
class Painter {
 public:
  Painter() = default;
  Painter(const Painter&) = delete;
  Painter& operator=(const Painter&) = delete;
  virtual ~Painter() = default;

  /// Keeps a text's coverage at `offset` among the masks, for the shapes of later calls. Masks are
  /// stored end to end. An offset of 0 starts again, which on a GPU waits for the last upload.
  virtual void store_mask(size_t offset, Bytes mask) = 0;

  /// Copies each plane's source to its target, and paints the shapes there, the first lowest. On a
  /// GPU it only enqueues that work.
  /// @param users The streams on which others use the two frames. The work runs after what they
  ///     have now, and before what they get later.
  virtual void paint(const Canvas& canvas, std::span<const Shape> shapes,
                     std::span<const Text> texts, std::span<const Stream> users) = 0;
};

/// `mask_bytes` is the room for masks.
std::unique_ptr<Painter> cpu_painter(size_t mask_bytes);

/// It works on `stream`, which the context's owner has to keep alive.
std::unique_ptr<Painter> gpu_painter(size_t mask_bytes, const Context& context, Stream stream);

}  // namespace cudaring::overlay
