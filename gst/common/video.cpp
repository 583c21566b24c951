#include "gst/common/video.hpp"

#include <gst/cuda/gstcuda.h>

#include <array>
#include <string>

#include "cudaring/error.hpp"

namespace cudaring::gst {
namespace {

/// What GstCudaMemory can hold, which its library does not tell.
std::string cuda_formats() {
  std::string formats =
      "NV12, I420, YV12, NV21, P010_10LE, P012_LE, P016_LE, I420_10LE, I420_12LE, Y42B, I422_10LE, "
      "I422_12LE, Y444, Y444_10LE, Y444_12LE, Y444_16LE, YUY2, UYVY, RGBA, BGRA, ARGB, ABGR, RGBx, "
      "BGRx, RGB, BGR, RGB10A2_LE, BGR10A2_LE, RGBP, BGRP, GBR, GBR_10LE, GBR_12LE, GBR_16LE, GBRA";
  guint major = 0;
  guint minor = 0;
  guint ignored = 0;
  gst_version(&major, &minor, &ignored, &ignored);
  if (minor >= 26) formats += ", VUYA";
  if (minor >= 28) formats += ", ARGB64";
  return formats;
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

/// The sizes are left open, so that one past the limit meets an error that names the limit.
GstCaps* make_caps(const std::string& media, const std::string& formats) {
  const std::string text = media + ", format={" + formats +
                           "}, width=" GST_VIDEO_SIZE_RANGE ", height=" GST_VIDEO_SIZE_RANGE
                           ", framerate=" GST_VIDEO_FPS_RANGE;
  GstCaps* const caps = gst_caps_from_string(text.c_str());
  GST_MINI_OBJECT_FLAG_SET(caps, GST_MINI_OBJECT_FLAG_MAY_BE_LEAKED);
  return caps;
}

gint first_component(const GstVideoFormatInfo* format, guint plane) {
  std::array<gint, GST_VIDEO_MAX_COMPONENTS> components{};
  gst_video_format_info_component(format, plane, components.data());
  return components[0];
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
    throw Error(ErrorCode::invalid_argument,
                "These caps are not raw video: " + take_string(gst_caps_to_string(caps)));
  }
  return info;
}

Layout layout_of(const GstVideoInfo& info, Memory memory) {
  Layout layout{.format = GST_VIDEO_INFO_NAME(&info),
                .width = static_cast<uint32_t>(info.width),
                .height = static_cast<uint32_t>(GST_VIDEO_INFO_FIELD_HEIGHT(&info)),
                .size = info.size};
  const std::vector<Samples> known = samples_of(layout.format);
  for (guint i = 0; i < GST_VIDEO_INFO_N_PLANES(&info); ++i) {
    const gint component = first_component(info.finfo, i);
    const size_t pixel_bytes = GST_VIDEO_INFO_COMP_PSTRIDE(&info, component);
    Plane plane{.offset = info.offset[i],
                .stride = static_cast<size_t>(info.stride[i]),
                .row_bytes = static_cast<size_t>(info.stride[i]),
                .rows = static_cast<size_t>(GST_VIDEO_INFO_COMP_HEIGHT(&info, component))};
    if (!known.empty()) {
      const size_t groups = GST_VIDEO_SUB_SCALE(known[i].x_shift, info.width);
      plane.row_bytes = groups * known[i].channels * known[i].bytes;
    } else if (GST_VIDEO_INFO_N_PLANES(&info) > 1 && pixel_bytes > 0) {
      plane.row_bytes = GST_VIDEO_INFO_COMP_WIDTH(&info, component) * pixel_bytes;
    }
    layout.planes.push_back(plane);
  }
  if (memory == Memory::cuda) layout = with_gpu_pitch(std::move(layout));
  validate(layout);
  return layout;
}

GstVideoInfo with_layout(GstVideoInfo info, const Layout& layout) {
  for (size_t i = 0; i < layout.planes.size(); ++i) {
    info.offset[i] = layout.planes[i].offset;
    info.stride[i] = static_cast<gint>(layout.planes[i].stride);
  }
  info.size = layout.size;
  return info;
}

bool has_layout(GstBuffer* buffer, const GstVideoInfo& info, const Layout& layout) {
  const GstVideoMeta* const meta = gst_buffer_get_video_meta(buffer);
  const gsize* const offsets = meta ? meta->offset : info.offset;
  const gint* const strides = meta ? meta->stride : info.stride;
  for (size_t i = 0; i < layout.planes.size(); ++i) {
    const Plane& plane = layout.planes[i];
    if (offsets[i] != plane.offset || static_cast<size_t>(strides[i]) != plane.stride) return false;
  }
  return gst_buffer_get_size(buffer) >= layout.size;
}

Ref<GstBuffer> empty_buffer(const GstVideoInfo& info) {
  Ref<GstBuffer> buffer(gst_buffer_new());
  gst_buffer_add_video_meta_full(buffer.get(), GST_VIDEO_FRAME_FLAG_NONE,
                                 GST_VIDEO_INFO_FORMAT(&info), info.width, info.height,
                                 GST_VIDEO_INFO_N_PLANES(&info), info.offset, info.stride);
  return buffer;
}

Ref<GstBuffer> with_memory(Ref<GstBuffer> buffer, Ref<GstMemory> memory) {
  gst_buffer_append_memory(buffer.get(), memory.release());
  GST_BUFFER_FLAG_UNSET(buffer.get(), GST_BUFFER_FLAG_TAG_MEMORY);
  return buffer;
}

MappedFrame::MappedFrame(GstBuffer* buffer, const GstVideoInfo& info, GstMapFlags access,
                         Memory memory) {
  const GstVideoMeta* const meta = gst_buffer_get_video_meta(buffer);
  const bool agrees = !meta || (meta->format == GST_VIDEO_INFO_FORMAT(&info) &&
                                meta->width >= static_cast<guint>(info.width) &&
                                meta->height >= static_cast<guint>(info.height));
  const auto flags = static_cast<GstMapFlags>(access | guint{GST_VIDEO_FRAME_MAP_FLAG_NO_REF} |
                                              (memory == Memory::cuda ? GST_MAP_CUDA : 0));
  if (!agrees || gst_buffer_n_memory(buffer) == 0 ||
      !gst_video_frame_map(&frame_, &info, buffer, flags)) {
    throw Error(ErrorCode::invalid_argument,
                "A buffer of " + std::to_string(gst_buffer_get_size(buffer)) +
                    " bytes cannot be mapped as the frame that its caps describe, which is " +
                    GST_VIDEO_INFO_NAME(&info) + " " + std::to_string(info.width) + "x" +
                    std::to_string(info.height) + " in " + std::to_string(info.size) + " bytes");
  }
}

PlaneData MappedFrame::plane(guint index, const Plane& shape, guint x, guint y) const {
  const GstVideoFormatInfo* const format = frame_.info.finfo;
  const gint component = first_component(format, index);
  const gint stride = GST_VIDEO_FRAME_PLANE_STRIDE(&frame_, index);
  // Chroma cannot be cut between two pixels that share it.
  const size_t column = (x >> format->w_sub[1] << format->w_sub[1]) >> format->w_sub[component];
  const size_t row = (y >> format->h_sub[1] << format->h_sub[1]) >> format->h_sub[component];
  auto* const data = static_cast<std::byte*>(frame_.data[index]) + (row * stride) +
                     (column * format->pixel_stride[component]);

  const GstMapInfo& map = frame_.map[frame_.meta ? index : 0];
  const size_t start = data - reinterpret_cast<std::byte*>(map.data);
  if (stride < 0 || start + ((shape.rows - 1) * stride) + shape.row_bytes > map.size) {
    throw Error(ErrorCode::invalid_argument,
                "Plane " + std::to_string(index) + " lies outside its buffer, or runs backwards");
  }
  return {data, static_cast<size_t>(stride)};
}

}  // namespace cudaring::gst
