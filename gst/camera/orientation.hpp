#pragma once

#include <gst/video/video.h>

#include <array>
#include <optional>
#include <string_view>

namespace cudaring::camera {

/// What has to be done to a picture to make it upright: first mirror it, then turn it clockwise.
struct Orientation {
  bool mirrored = false;
  unsigned quarter_turns = 0;

  /// From GStreamer's image-orientation tag.
  static std::optional<Orientation> in(const GstTagList* tags) {
    const char* text = nullptr;
    gst_tag_list_peek_string_index(tags, GST_TAG_IMAGE_ORIENTATION, 0, &text);
    for (unsigned i = 0; text && i < forms.size(); ++i) {
      if (std::string_view(forms.at(i).tag) == text) return Orientation{i >= 4, i % 4};
    }
    return std::nullopt;
  }

  [[nodiscard]] Orientation turned_by(unsigned degrees) const {
    return {mirrored, (quarter_turns + (degrees / 90)) % 4};
  }
  [[nodiscard]] const char* tag() const { return form().tag; }
  /// For the video-direction property of videoflip and cudaconvertscale.
  [[nodiscard]] GstVideoOrientationMethod method() const { return form().method; }

  bool operator==(const Orientation&) const = default;

 private:
  struct Form {
    const char* tag;
    GstVideoOrientationMethod method;
  };
  static constexpr std::array<Form, 8> forms{{{"rotate-0", GST_VIDEO_ORIENTATION_IDENTITY},
                                              {"rotate-90", GST_VIDEO_ORIENTATION_90R},
                                              {"rotate-180", GST_VIDEO_ORIENTATION_180},
                                              {"rotate-270", GST_VIDEO_ORIENTATION_90L},
                                              {"flip-rotate-0", GST_VIDEO_ORIENTATION_HORIZ},
                                              {"flip-rotate-90", GST_VIDEO_ORIENTATION_UR_LL},
                                              {"flip-rotate-180", GST_VIDEO_ORIENTATION_VERT},
                                              {"flip-rotate-270", GST_VIDEO_ORIENTATION_UL_LR}}};
  [[nodiscard]] const Form& form() const { return forms.at((mirrored ? 4 : 0) + quarter_turns); }
};

}  // namespace cudaring::camera
