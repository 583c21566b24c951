// What a stream's header says of its frames: their colours and their field order.
#pragma once

#include <string>

#include "base/caps_text.hpp"
#include "base/fail.hpp"
#include "batch/colorimetry.hpp"
#include "cudaring/frame.hpp"

namespace cudaring::command {

/// Remembers what a stream's header has said, which later frames cannot change.
class FixedDescription {
 public:
  void check(const Frame& frame, const std::string& description) {
    if (description_.empty()) description_ = description;
    if (description == description_) return;
    const Layout& layout = frame.layout();
    fail(ErrorCode::incompatible,
         "The frames have changed to {} {}x{}, which this stream cannot. Start another. It has "
         "\"{}\", and they need \"{}\"",
         layout.format, layout.width, layout.height, description_, description);
  }

  [[nodiscard]] const std::string& text() const { return description_; }

 private:
  std::string description_;
};

/// The frame's colorimetry. What the caps leave out gets the same defaults as in a Batcher.
inline batch::Colorimetry colours_of(const Frame& frame, const formats::Format& format) {
  return batch::colorimetry_of(format, frame.layout().height,
                               caps_field(frame.info().caps, "colorimetry"));
}

/// "PQ", "HLG" or "SDR".
inline std::string_view transfer_name(const batch::Colorimetry& colours) {
  using preprocess::Transfer;
  return colours.transfer == Transfer::pq    ? "PQ"
         : colours.transfer == Transfer::hlg ? "HLG"
                                             : "SDR";
}

/// Whether the frame is limited-range grey. ffmpeg treats all grey as full range, whatever the
/// stream says, so such frames are written as YUV with neutral chroma.
inline bool is_limited_grey(const Frame& frame, const formats::Format& format) {
  return format.colours.order == "Y" &&
         colours_of(frame, format).range == batch::Colorimetry::Range::limited;
}

/// The values are YUV4MPEG2's letters.
enum class FieldOrder : char { progressive = 'p', top_first = 't', bottom_first = 'b' };

inline FieldOrder field_order_of(const FrameInfo& info) {
  // Of GstVideoBufferFlags.
  constexpr uint32_t interlaced_flag = 1U << 20;
  constexpr uint32_t top_field_first_flag = 1U << 21;
  const std::string_view mode = caps_field(info.caps, "interlace-mode");
  if (mode != "interleaved" && (mode != "mixed" || (info.flags & interlaced_flag) == 0))
    return FieldOrder::progressive;
  const std::string_view order = caps_field(info.caps, "field-order");
  if (order == "top-field-first") return FieldOrder::top_first;
  if (order == "bottom-field-first") return FieldOrder::bottom_first;
  return (info.flags & top_field_first_flag) != 0 ? FieldOrder::top_first
                                                  : FieldOrder::bottom_first;
}

}  // namespace cudaring::command
