#pragma once

#include "base/fail.hpp"
#include "gst/gobject/ref.hpp"

namespace cudaring::gst {

/// Maps a buffer for reading, for this object's lifetime.
class MappedBytes {
 public:
  explicit MappedBytes(GstBuffer* buffer) : buffer_(Ref<GstBuffer>::share(buffer)) {
    if (!gst_buffer_map(buffer, &map_, GST_MAP_READ))
      fail(ErrorCode::invalid_argument, "A buffer's memory cannot be read");
  }
  MappedBytes(const MappedBytes&) = delete;
  MappedBytes& operator=(const MappedBytes&) = delete;
  ~MappedBytes() { gst_buffer_unmap(buffer_.get(), &map_); }

  [[nodiscard]] Bytes bytes() const { return std::as_bytes(std::span(map_.data, map_.size)); }

 private:
  Ref<GstBuffer> buffer_;
  GstMapInfo map_{};
};

inline Ref<GstBuffer> copy_to_buffer(Bytes bytes) {
  return Ref(gst_buffer_new_memdup(bytes.data(), bytes.size()));
}

/// Replaces the buffer's memory, and keeps its timestamps and metas.
inline void replace_bytes(GstBuffer* buffer, Bytes bytes) {
  gst_buffer_replace_all_memory(buffer, gst_buffer_get_all_memory(copy_to_buffer(bytes).get()));
}

/// A buffer whose timestamps, flags and metas may be changed. The memory stays shared.
inline Ref<GstBuffer> writable(Ref<GstBuffer> buffer) {
  return Ref(gst_buffer_make_writable(buffer.release()));
}

/// Such as "video/x-h264". It is empty for caps that allow anything.
inline std::string_view media_type_in(const GstCaps* caps) {
  return gst_caps_get_size(caps) == 0 ? ""
                                      : gst_structure_get_name(gst_caps_get_structure(caps, 0));
}

}  // namespace cudaring::gst
