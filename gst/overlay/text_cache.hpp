#pragma once

#include <map>
#include <optional>

#include "gst/overlay/font.hpp"
#include "kernels/overlay/painter.hpp"

namespace cudaring::gst {

/// Rasterizes each text once, and keeps its mask in a painter. The masks lie end to end in a fixed
/// amount of memory. When that runs low and most of them are no longer shown, it starts again.
class TextCache {
 public:
  struct Text {
    uint32_t mask = 0;  ///< Its offset among the painter's masks.
    int width = 0;
  };

  /// The room that the painter needs for masks: enough for about 1,000 labels.
  static size_t mask_bytes_for(const Font& font);

  TextCache(Font& font, overlay::Painter& painter) : font_(font), painter_(painter) {}

  /// Call it before each frame's texts. It may invalidate the earlier ones.
  void start_frame();

  /// Nothing if this frame has more different texts than there is room for.
  std::optional<Text> find(std::string_view text);

 private:
  struct Entry {
    Text text;
    uint64_t last_frame = 0;
  };

  Font& font_;
  overlay::Painter& painter_;
  const size_t capacity_ = mask_bytes_for(font_);
  std::map<std::string, Entry, std::less<>> entries_;
  size_t stored_bytes_ = 0;
  size_t shown_bytes_ = 0;  // Of the masks that this frame uses.
  bool is_full_ = false;
  uint64_t frame_ = 0;
};

}  // namespace cudaring::gst
