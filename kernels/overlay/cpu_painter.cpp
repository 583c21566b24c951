#include <cstring>
#include <vector>

#include "kernels/overlay/painter.hpp"

namespace cudaring::overlay {
namespace {

class CpuPainter final : public Painter {
 public:
  explicit CpuPainter(size_t mask_bytes) { masks_.reserve(mask_bytes); }

  void store_mask(size_t offset, Bytes mask) override {
    masks_.resize(offset + mask.size());
    std::memcpy(&masks_[offset], mask.data(), mask.size());
  }

  void paint(const Canvas& canvas, std::span<const Shape> shapes, std::span<const Text> texts,
             std::span<const Stream> /*users*/) override {
    for (const CanvasPlane& plane : std::span(canvas.planes, canvas.plane_count)) {
      for (ptrdiff_t row = 0; row < plane.rows; ++row) {
        std::memcpy(plane.target + (row * plane.target_stride),
                    plane.source + (row * plane.source_stride), plane.row_bytes);
      }
      canvas.sample_bytes == 1 ? paint_plane<uint8_t>(canvas, plane, shapes, texts.data())
                               : paint_plane<uint16_t>(canvas, plane, shapes, texts.data());
    }
  }

 private:
  /// `plane` is a copy, so that the compiler knows that painting does not change it.
  template <class Sample>
  void paint_plane(const Canvas& canvas, const CanvasPlane plane, std::span<const Shape> shapes,
                   const Text* texts) {
    const Area whole{0, 0, plane.row_bytes / canvas.sample_bytes, plane.rows};
    const auto walk = [plane, whole](const Area& wanted, auto paint) {
      const Area area = wanted.within(whole);
      const int end = area.right / plane.channels;
      for (int row = area.top; row < area.bottom; ++row) {
        auto* const line =
            reinterpret_cast<Sample*>(plane.target + (ptrdiff_t{row} * plane.target_stride));
        for (int channel = 0; channel < plane.channels; ++channel) {
          for (int group = area.left / plane.channels; group < end; ++group) {
            line[(group * plane.channels) + channel] =
                paint(group << plane.x_shift, row << plane.y_shift, channel);
          }
        }
      }
    };
    for (const Shape& shape : shapes) paint_shape(shape, texts, canvas, plane, masks_.data(), walk);
  }

  std::vector<uint8_t> masks_;
};

}  // namespace

std::unique_ptr<Painter> cpu_painter(size_t mask_bytes) {
  return std::make_unique<CpuPainter>(mask_bytes);
}

}  // namespace cudaring::overlay
