#pragma once

#include "cudaring/results.hpp"
#include "gst/memory/cuda_context.hpp"
#include "gst/memory/video_layout.hpp"
#include "gst/overlay/text_cache.hpp"

namespace cudaring::gst {

struct OverlayStyle {
  guint line_width;  ///< 0 to suit the frame's size.
  bool has_captions;
};

/// Draws regions on frames of one format: a box for each, and its caption on a plate of the same
/// colour. Not thread-safe.
class Renderer {
 public:
  /// @param font It has to be fitted to the frames, and to outlive this object.
  /// @param context, stream Where the work is done. Both are null for system memory.
  Renderer(const GstVideoInfo& info, OverlayStyle style, Font& font,
           const Ref<GstCudaContext>& context, const Ref<GstCudaStream>& stream);

  /// Lays the regions out for the next draw(). False if none of them is in the frame.
  bool arrange(std::span<const Region> regions);

  /// Copies `from` to `to`, with the regions on it. It does not wait for the GPU.
  void draw(GstBuffer* from, GstBuffer* to);

 private:
  [[nodiscard]] std::optional<overlay::Shape> box_of(const Region& region) const;
  int compose_caption(const Region& region);
  void add_caption(const Region& region, const overlay::Shape& box);

  const GstVideoInfo info_;
  const Layout layout_;
  const Memory memory_;
  overlay::Canvas canvas_;
  const int grid_;  // Boxes keep to multiples of this, so that no chroma sample is half covered.
  const int thickness_;
  const int line_height_;
  const bool has_captions_;
  const std::unique_ptr<overlay::Painter> painter_;
  TextCache texts_;

  std::vector<overlay::Shape> shapes_;
  std::vector<overlay::Shape> captions_;
  std::vector<overlay::Text> pieces_;  // Of all the captions.
};

}  // namespace cudaring::gst
