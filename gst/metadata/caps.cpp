#include "gst/metadata/caps.hpp"

#include <gst/cuda/gstcuda.h>

#include <string>

#include "base/fail.hpp"
#include "base/formats.hpp"
#include "gst/memory/video_layout.hpp"
#include "gst/metadata/peer_text.hpp"

namespace cudaring::gst {
namespace {

/// What GstCudaMemory can hold in the GStreamer that is running.
std::string cuda_formats() {
  guint minor = 0;
  guint ignored = 0;
  gst_version(&ignored, &minor, &ignored, &ignored);
  std::string names;
  for (const formats::Format& format : formats::all) {
    if (format.cuda_memory_since <= minor) (names += names.empty() ? "" : ", ") += format.name;
  }
  return names;
}

/// Every format whose planes are rows of pixels.
std::string host_formats() {
  std::string formats = "NV12";
  guint count = 0;
  const GstVideoFormat* const all = gst_video_formats_raw(&count);
  for (const GstVideoFormat format : std::span(all, count)) {
    const GstVideoFormatInfo* const info = gst_video_format_get_info(format);
    if (format != GST_VIDEO_FORMAT_NV12 && !GST_VIDEO_FORMAT_INFO_IS_TILED(info) &&
        !GST_VIDEO_FORMAT_INFO_HAS_PALETTE(info)) {
      formats += std::string(", ") + info->name;
    }
  }
  return formats;
}

/// The sizes are unbounded, so an oversized frame gets an error that names the limit.
GstCaps* make_caps(const std::string& media, const std::string& formats) {
  const std::string text = media + ", format={" + formats +
                           "}, width=" GST_VIDEO_SIZE_RANGE ", height=" GST_VIDEO_SIZE_RANGE
                           ", framerate=" GST_VIDEO_FPS_RANGE;
  GstCaps* const caps = gst_caps_from_string(text.c_str());
  GST_MINI_OBJECT_FLAG_SET(caps, GST_MINI_OBJECT_FLAG_MAY_BE_LEAKED);
  return caps;
}

/// Adds the fields that GStreamer requires, which a library producer may leave to the layout.
void add_missing_fields(GstCaps* caps, const Layout& layout) {
  GstStructure* const fields = gst_caps_get_structure(caps, 0);
  const auto add = [&](const char* name, GType type, auto... value) {
    if (!gst_structure_has_field(fields, name))
      gst_structure_set(fields, name, type, value..., nullptr);
  };
  add("format", G_TYPE_STRING, layout.format.c_str());
  add("width", G_TYPE_INT, static_cast<gint>(layout.width));
  add("height", G_TYPE_INT,
      static_cast<gint>(layout.height * (has_alternate_fields(caps) ? 2 : 1)));
  add("framerate", GST_TYPE_FRACTION, 0, 1);
}

}  // namespace

Ref<GstCaps> all_caps_in(Memory memory) {
  static GstCaps* const cuda =
      make_caps("video/x-raw(" GST_CAPS_FEATURE_MEMORY_CUDA_MEMORY ")", cuda_formats());
  static GstCaps* const host = gst_caps_merge(
      make_caps("video/x-raw", host_formats()),
      make_caps("video/x-raw(" GST_CAPS_FEATURE_FORMAT_INTERLACED "), interlace-mode=alternate",
                host_formats()));
  return Ref<GstCaps>::share(memory == Memory::cuda ? cuda : host);
}

Ref<GstCaps> all_caps(Memory preferred) {
  Ref<GstCaps> caps(gst_caps_copy(all_caps_in(preferred).get()));
  const Memory other = preferred == Memory::cuda ? Memory::host : Memory::cuda;
  gst_caps_append(caps.get(), gst_caps_copy(all_caps_in(other).get()));
  return caps;
}

GstCaps* filtered(Ref<GstCaps> caps, GstCaps* filter) {
  if (!filter) return caps.release();
  return gst_caps_intersect_full(caps.get(), filter, GST_CAPS_INTERSECT_FIRST);
}

Memory memory_of(const GstCaps* caps) {
  const GstCapsFeatures* const features = gst_caps_get_features(caps, 0);
  return gst_caps_features_contains(features, GST_CAPS_FEATURE_MEMORY_CUDA_MEMORY) ? Memory::cuda
                                                                                   : Memory::host;
}

bool has_alternate_fields(const GstCaps* caps) {
  const char* const mode =
      gst_structure_get_string(gst_caps_get_structure(caps, 0), "interlace-mode");
  return g_strcmp0(mode, "alternate") == 0;
}

Ref<GstCaps> in_memory(const GstCaps* caps, Memory memory) {
  GstCapsFeatures* const features = gst_caps_features_new_empty();
  if (memory == Memory::cuda) gst_caps_features_add(features, GST_CAPS_FEATURE_MEMORY_CUDA_MEMORY);
  if (has_alternate_fields(caps))
    gst_caps_features_add(features, GST_CAPS_FEATURE_FORMAT_INTERLACED);
  Ref<GstCaps> result(gst_caps_copy(caps));
  gst_caps_set_features(result.get(), 0, features);
  return result;
}

GstVideoInfo video_info_of(const GstCaps* caps) {
  GstVideoInfo info;
  if (!gst_video_info_from_caps(&info, caps)) {
    fail(ErrorCode::invalid_argument, "These caps are not raw video: {}",
         take_string(gst_caps_to_string(caps)));
  }
  return info;
}

Ref<GstCaps> parse_caps(std::string_view text, const Layout& layout) {
  Ref<GstCaps> caps = in_memory(parse_fixed_caps(text).get(), Memory::host);
  add_missing_fields(caps.get(), layout);

  // Compare the size first, since GStreamer's size arithmetic assumes sane values.
  const GstStructure* const fields = gst_caps_get_structure(caps.get(), 0);
  gint width = 0;
  gint height = 0;
  gst_structure_get(fields, "width", G_TYPE_INT, &width, "height", G_TYPE_INT, &height, nullptr);
  if (has_alternate_fields(caps.get())) height -= height / 2;
  const auto same_rows = [](const Plane& a, const Plane& b) {
    return a.rows == b.rows && a.row_bytes == b.row_bytes;
  };
  GstVideoInfo info;
  if (width != static_cast<gint>(layout.width) || height != static_cast<gint>(layout.height) ||
      g_strcmp0(gst_structure_get_string(fields, "format"), layout.format.c_str()) != 0 ||
      !gst_caps_can_intersect(caps.get(), all_caps_in(Memory::host).get()) ||
      !gst_video_info_from_caps(&info, caps.get()) ||
      !std::ranges::equal(layout_of(info, Memory::host).planes, layout.planes, same_rows)) {
    violation("its caps do not describe its frames as GStreamer knows them: {}",
              text.substr(0, 200));
  }
  return caps;
}

}  // namespace cudaring::gst
