#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct _PangoFontDescription;
struct _PangoLayout;

namespace cudaring::gst {

/// Rasterizes single lines of plain text in any script, with Pango. Not thread-safe.
class Font {
 public:
  /// How much of each pixel the text covers, from 0 to 255. It has line_height() rows.
  struct Mask {
    int width = 0;  ///< Even.
    std::vector<std::byte> coverage;
  };

  /// Loads the system's fonts, which can take a while.
  /// @param description As Pango reads it, such as "Sans Bold" or "Serif 20". A size is in pixels.
  explicit Font(const std::string& description);

  /// Sets the size to suit such frames, unless the description has one.
  void fit_to(int frame_width, int frame_height);

  /// In pixels, and even.
  [[nodiscard]] int line_height() const { return line_height_; }

  /// Text that is too wide ends in an ellipsis. Bytes that are not printable UTF-8 are spelled out.
  Mask rasterize(std::string_view text);

 private:
  std::shared_ptr<_PangoFontDescription> description_;
  double given_size_;
  std::shared_ptr<_PangoLayout> layout_;
  double size_ = 0;
  int line_height_ = 0;
};

}  // namespace cudaring::gst
