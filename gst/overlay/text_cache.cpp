#include "gst/overlay/text_cache.hpp"

#include <algorithm>

namespace cudaring::gst {
namespace {

/// More than a caption has room for in any script. It bounds the work and the memory for a label.
constexpr size_t longest_text_bytes = 256;

}  // namespace

size_t TextCache::mask_bytes_for(const Font& font) {
  const size_t height = font.line_height();
  const size_t typical_label = 4 * height * height;
  return std::min(1024 * typical_label, size_t{16} << 20);
}

void TextCache::start_frame() {
  // Starting again while most masks are shown would rasterize them anew for every frame.
  if (stored_bytes_ > capacity_ / 4 * 3 && shown_bytes_ < stored_bytes_ / 2) {
    entries_.clear();
    stored_bytes_ = 0;
    is_full_ = false;
  }
  shown_bytes_ = 0;
  ++frame_;
}

std::optional<TextCache::Text> TextCache::find(std::string_view text) {
  text = text.substr(0, longest_text_bytes);
  auto entry = entries_.find(text);
  if (entry == entries_.end()) {
    if (is_full_) return std::nullopt;
    const Font::Mask mask = font_.rasterize(text);
    is_full_ = stored_bytes_ + mask.coverage.size() > capacity_;
    if (is_full_) return std::nullopt;
    painter_.store_mask(stored_bytes_, mask.coverage);
    entry = entries_.emplace(text, Entry{{static_cast<uint32_t>(stored_bytes_), mask.width}}).first;
    stored_bytes_ += mask.coverage.size();
  }
  auto& [found, last_frame] = entry->second;
  if (last_frame != frame_) shown_bytes_ += static_cast<size_t>(found.width) * font_.line_height();
  last_frame = frame_;
  return found;
}

}  // namespace cudaring::gst
