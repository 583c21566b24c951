#include "gst/overlay/font.hpp"

#include <pango/pangocairo.h>

#include <algorithm>
#include <cmath>

#include "base/arithmetic.hpp"
#include "cudaring/common.hpp"

namespace cudaring::gst {
namespace {

// In pixels.
constexpr double least_legible_size = 12;
constexpr double largest_size = 200;

/// The font's size is a frame's shorter side divided by this: 24 pixels at 1080p.
constexpr double lines_in_frame = 45;

// In multiples of the font's size.
constexpr double line_spacing = 1.3;
constexpr double baseline = 1.0;
constexpr double widest_text = 20;

}  // namespace

Font::Font(const std::string& description)
    : description_(pango_font_description_from_string(description.c_str()),
                   pango_font_description_free),
      given_size_(pango_units_to_double(pango_font_description_get_size(description_.get()))) {
  // A font map of its own, since the default one belongs to a thread.
  PangoFontMap* const fonts = pango_cairo_font_map_new();
  PangoContext* const context = pango_font_map_create_context(fonts);
  g_object_unref(fonts);
  cairo_font_options_t* const options = cairo_font_options_create();
  cairo_font_options_set_antialias(options, CAIRO_ANTIALIAS_GRAY);
  cairo_font_options_set_hint_style(options, CAIRO_HINT_STYLE_SLIGHT);
  pango_cairo_context_set_font_options(context, options);
  cairo_font_options_destroy(options);

  layout_.reset(pango_layout_new(context), g_object_unref);
  g_object_unref(context);
  pango_layout_set_single_paragraph_mode(layout_.get(), TRUE);
  pango_layout_set_ellipsize(layout_.get(), PANGO_ELLIPSIZE_END);

  // Pango loads fonts on first use, which would otherwise hold up the first frame.
  fit_to(640, 360);
  rasterize("0");
}

void Font::fit_to(int frame_width, int frame_height) {
  const double suitable = std::round(std::min(frame_width, frame_height) / lines_in_frame);
  size_ = given_size_ > 0 ? given_size_ : std::max(suitable, least_legible_size);
  size_ = std::clamp(size_, 1.0, largest_size);
  line_height_ = static_cast<int>(round_up(std::lround(line_spacing * size_), 2));

  pango_font_description_set_absolute_size(description_.get(), size_ * PANGO_SCALE);
  pango_layout_set_font_description(layout_.get(), description_.get());
  const double widest = std::min(widest_text * size_, 0.6 * frame_width);
  pango_layout_set_width(layout_.get(), pango_units_from_double(widest));
}

Font::Mask Font::rasterize(std::string_view text) {
  pango_layout_set_text(layout_.get(), printable(text).c_str(), -1);
  PangoLayoutLine* const line = pango_layout_get_line_readonly(layout_.get(), 0);
  PangoRectangle ink;
  PangoRectangle logical;
  pango_layout_line_get_pixel_extents(line, &ink, &logical);  // From the start of the baseline.

  // A script that is taller than the line is moved, and then shrunk, to fit.
  const double scale = std::min(1.0, static_cast<double>(line_height_) / std::max(ink.height, 1));
  const double lowest = line_height_ - (scale * (ink.y + ink.height));
  const double y = std::max(-scale * ink.y, std::min(std::round(baseline * size_), lowest));
  const int left = std::min(ink.x, logical.x);
  const int right = std::max(ink.x + ink.width, logical.x + logical.width);
  const double width = std::clamp(scale * (right - left), 1.0, (widest_text + 1) * size_);

  Mask mask{static_cast<int>(round_up(std::lround(std::ceil(width)), 2))};
  cairo_surface_t* const surface =
      cairo_image_surface_create(CAIRO_FORMAT_A8, mask.width, line_height_);
  cairo_t* const cairo = cairo_create(surface);
  cairo_translate(cairo, -scale * left, y);
  cairo_scale(cairo, scale, scale);
  cairo_move_to(cairo, 0, 0);
  pango_cairo_show_layout_line(cairo, line);
  cairo_destroy(cairo);
  cairo_surface_flush(surface);

  const auto* row = reinterpret_cast<const std::byte*>(cairo_image_surface_get_data(surface));
  for (int i = 0; i < line_height_; ++i, row += cairo_image_surface_get_stride(surface))
    mask.coverage.insert(mask.coverage.end(), row, row + mask.width);
  cairo_surface_destroy(surface);
  return mask;
}

}  // namespace cudaring::gst
