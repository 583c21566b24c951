#pragma once

#include <memory>

#include "base/mutex.hpp"
#include "gst/gobject/ref.hpp"

namespace cudaring::gst {

/// Reuses the buffers, and the analytics metas, of frames with thousands of regions.
///
/// GStreamer keeps a byte for each pair of a meta's parts, and clears them all when it frees the
/// meta. For 4,000 regions that is 16 MB, and clearing fresh pages takes several times as
/// long as clearing used ones. Thread-safe.
class AnalyticsRecycler : public std::enable_shared_from_this<AnalyticsRecycler> {
 public:
  /// Returns a buffer with the contents of `buffer`, and an empty analytics meta with room for
  /// `parts`. Returns `buffer` itself if `parts` is small or the buffer belongs to a pool.
  Ref<GstBuffer> with_room_for(size_t parts, Ref<GstBuffer> buffer);

 private:
  struct Tag;
  static Tag& tag_of(GstBuffer* buffer);
  Ref<GstBuffer> make_buffer(size_t parts);
  static gboolean keep_as_spare(GstMiniObject* object) noexcept;

  Mutex mutex_;
  Ref<GstBuffer> spare_ GUARDED_BY(mutex_);
};

}  // namespace cudaring::gst
