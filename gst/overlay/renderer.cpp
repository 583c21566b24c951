#include "gst/overlay/renderer.hpp"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.hpp"
#include "gst/overlay/canvas.hpp"

namespace cudaring::gst {
namespace {

using overlay::Shape;

int thickness_for(const GstVideoInfo& info, guint given, int grid) {
  if (given > 0) return static_cast<int>(round_up(given, grid));
  return 2 * std::max(1, (std::min(info.width, info.height) + 270) / 540);  // 4 pixels at 1080p.
}

int even_below(int value) {
  return value & ~1;
}

Shape rectangle(int x, int y, int width, int height, size_t colour) {
  const auto narrow = [](int value) { return static_cast<uint16_t>(value); };
  return {narrow(x), narrow(y), narrow(width), narrow(height), 0, static_cast<uint8_t>(colour)};
}

Stream stream_that_uses(GstBuffer* buffer) {
  GstCudaMemory* const memory = cuda_memory_of(buffer);
  if (!memory)
    fail(ErrorCode::invalid_argument, "A buffer is not in CUDA memory, though its caps say so");
  return handle_of(gst_cuda_memory_get_stream(memory));
}

}  // namespace

Renderer::Renderer(const GstVideoInfo& info, OverlayStyle style, Font& font,
                   const Ref<GstCudaContext>& context, const Ref<GstCudaStream>& stream)
    : info_(info),
      layout_(layout_of(info, Memory::host)),
      memory_(context ? Memory::cuda : Memory::host),
      canvas_(canvas_for(info)),
      grid_(1 << canvas_.planes[1].x_shift),
      thickness_(thickness_for(info, style.line_width, grid_)),
      line_height_(font.line_height()),
      has_captions_(style.has_captions),
      painter_(context ? overlay::gpu_painter(TextCache::mask_bytes_for(font),
                                              context_of(context, stream), handle_of(stream.get()))
                       : overlay::cpu_painter(TextCache::mask_bytes_for(font))),
      texts_(font, *painter_) {}

bool Renderer::arrange(std::span<const Region> regions) {
  shapes_.clear();
  captions_.clear();
  pieces_.clear();
  if (regions.empty()) return false;
  texts_.start_frame();
  for (const Region& region : regions) {
    const std::optional<Shape> box = box_of(region);
    if (!box) continue;
    shapes_.push_back(*box);
    if (has_captions_) add_caption(region, *box);
  }
  // Captions come last, so that no box is drawn across one.
  shapes_.insert(shapes_.end(), captions_.begin(), captions_.end());
  return !shapes_.empty();
}

/// The outline of the region's part that is in the frame.
std::optional<Shape> Renderer::box_of(const Region& region) const {
  const auto span_of = [&](double start, double length, int size) {
    const bool is_visible = length > 0 && start < size && start + length > 0;  // False for a NaN.
    if (!is_visible) return std::pair(0, 0);
    const int first = static_cast<int>(std::max(start, 0.0)) / grid_ * grid_;
    const auto end = static_cast<int>(std::ceil(std::min<double>(start + length, size)));
    return std::pair(first, static_cast<int>(round_up(end, grid_)) - first);
  };
  const auto [x, width] = span_of(region.x, region.width, info_.width);
  const auto [y, height] = span_of(region.y, region.height, info_.height);
  if (width == 0 || height == 0) return std::nullopt;
  Shape box = rectangle(x, y, width, height, colour_index_of(region));
  if (std::min(width, height) > 2 * thickness_) box.thickness = thickness_;
  return box;
}

/// Adds the caption's texts to `pieces_`, from left to right. Gives the caption's width, or 0 if
/// it is empty or the cache has no room for it.
int Renderer::compose_caption(const Region& region) {
  const int space = even_below(line_height_ / 4);
  int width = space;
  const auto append = [&](std::string_view piece) {
    const std::optional<TextCache::Text> text = texts_.find(piece);
    if (!text) return false;
    pieces_.push_back(
        {static_cast<uint16_t>(width), static_cast<uint16_t>(text->width), text->mask});
    width += text->width;
    return true;
  };
  if (!region.label.empty() && !append(region.label)) return 0;

  // The details change from frame to frame, so they are put together from single characters.
  const std::string details = caption_details_of(region);
  if (!region.label.empty() && !details.empty()) width += space;
  for (const char& character : details) {
    if (character == ' ') {
      width += space;
    } else if (!append({&character, 1})) {
      return 0;
    }
  }
  return width == space ? 0 : width + space;
}

/// The caption stands on the box, or hangs inside it where there is no room above.
void Renderer::add_caption(const Region& region, const Shape& box) {
  const size_t first = pieces_.size();
  const int width = compose_caption(region);
  if (width == 0) return;
  const int x = even_below(std::max(0, std::min<int>(box.x, info_.width - width)));
  const int wanted_y = box.y >= line_height_ ? box.y + 1 - line_height_ : box.y;
  const int y = even_below(std::max(0, std::min(wanted_y, info_.height - line_height_)));
  Shape& plate = captions_.emplace_back(rectangle(x, y, width, line_height_, box.colour));
  plate.first_text = first;
  plate.text_count = std::min<size_t>(pieces_.size() - first, UINT8_MAX);
}

void Renderer::draw(GstBuffer* from, GstBuffer* to) {
  std::vector<Stream> users;
  if (memory_ == Memory::cuda) users = {stream_that_uses(from), stream_that_uses(to)};
  const MappedFrame source(from, info_, GST_MAP_READ, memory_);
  const MappedFrame target(to, info_, GST_MAP_WRITE, memory_);
  const auto sources = source.planes<const std::byte>(layout_);
  const auto targets = target.planes<std::byte>(layout_);
  for (size_t i = 0; i < sources.size(); ++i) {
    overlay::CanvasPlane& plane = canvas_.planes[i];
    plane.source = reinterpret_cast<const uint8_t*>(sources[i].data);
    plane.source_stride = static_cast<int>(sources[i].stride);
    plane.target = reinterpret_cast<uint8_t*>(targets[i].data);
    plane.target_stride = static_cast<int>(targets[i].stride);
  }
  painter_->paint(canvas_, shapes_, pieces_, users);
}

}  // namespace cudaring::gst
