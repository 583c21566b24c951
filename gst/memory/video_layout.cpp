#include "gst/memory/video_layout.hpp"

#include <gst/cuda/gstcuda.h>

#include <array>
#include <string>

#include "base/fail.hpp"

namespace cudaring::gst {
namespace {

gint first_component(const GstVideoFormatInfo* format, guint plane) {
  std::array<gint, GST_VIDEO_MAX_COMPONENTS> components{};
  gst_video_format_info_component(format, plane, components.data());
  return components[0];
}

}  // namespace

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
    fail(ErrorCode::invalid_argument,
         "A buffer of {} bytes cannot be mapped as the frame that its caps describe, which is {} "
         "{}x{} in {} bytes",
         gst_buffer_get_size(buffer), GST_VIDEO_INFO_NAME(&info), info.width, info.height,
         info.size);
  }
}

PlaneData MappedFrame::plane(guint index, const Plane& shape, guint x, guint y) const {
  const GstVideoFormatInfo* const format = frame_.info.finfo;
  const gint component = first_component(format, index);
  const gint stride = GST_VIDEO_FRAME_PLANE_STRIDE(&frame_, index);
  // Round the origin down to a chroma sample, which neighbouring pixels share.
  const size_t column = (x >> format->w_sub[1] << format->w_sub[1]) >> format->w_sub[component];
  const size_t row = (y >> format->h_sub[1] << format->h_sub[1]) >> format->h_sub[component];
  auto* const data = static_cast<std::byte*>(frame_.data[index]) + (row * stride) +
                     (column * format->pixel_stride[component]);

  const GstMapInfo& map = frame_.map[frame_.meta ? index : 0];
  const size_t start = data - reinterpret_cast<std::byte*>(map.data);
  if (stride < 0 || start + ((shape.rows - 1) * stride) + shape.row_bytes > map.size) {
    fail(ErrorCode::invalid_argument, "Plane {} lies outside its buffer, or runs backwards", index);
  }
  return {data, static_cast<size_t>(stride)};
}

}  // namespace cudaring::gst
