// Where a buffer's pixels lie: GStreamer's GstVideoInfo and GstVideoMeta, and the library's Layout.
#pragma once

#include <gst/video/video.h>

#include <vector>

#include "cudaring/layout.hpp"
#include "gst/gobject/ref.hpp"

namespace cudaring::gst {

/// The layout that GStreamer gives such frames in that memory.
Layout layout_of(const GstVideoInfo& info, Memory memory);

/// `info` with the offsets, strides and size of `layout`.
GstVideoInfo with_layout(GstVideoInfo info, const Layout& layout);

/// Whether the buffer's pixels lie where `layout` says, going by its GstVideoMeta or else `info`.
bool has_layout(GstBuffer* buffer, const GstVideoInfo& info, const Layout& layout);

/// A buffer with a GstVideoMeta, and no memory yet.
Ref<GstBuffer> empty_buffer(const GstVideoInfo& info);

/// Puts `memory` in a buffer from empty_buffer().
Ref<GstBuffer> with_memory(Ref<GstBuffer> buffer, Ref<GstMemory> memory);

/// Maps a buffer for this object's lifetime. It takes no reference, so the buffer stays writable,
/// and has to outlive this object.
class MappedFrame {
 public:
  /// With Memory::cuda the addresses are the GPU's, and nothing is waited for.
  MappedFrame(GstBuffer* buffer, const GstVideoInfo& info, GstMapFlags access, Memory memory);
  MappedFrame(const MappedFrame&) = delete;
  MappedFrame& operator=(const MappedFrame&) = delete;
  ~MappedFrame() { gst_video_frame_unmap(&frame_); }

  /// The planes, from the pixel at `x`, `y`. Throws if a frame of `shape` does not fit there.
  template <class Byte>
  [[nodiscard]] std::vector<BasicPlaneData<Byte>> planes(const Layout& shape, guint x = 0,
                                                         guint y = 0) const {
    std::vector<BasicPlaneData<Byte>> result;
    result.reserve(shape.planes.size());
    for (guint i = 0; i < shape.planes.size(); ++i) {
      const PlaneData data = plane(i, shape.planes[i], x, y);
      result.push_back({data.data, data.stride});
    }
    return result;
  }

 private:
  [[nodiscard]] PlaneData plane(guint index, const Plane& shape, guint x, guint y) const;

  GstVideoFrame frame_{};
};

}  // namespace cudaring::gst
