#pragma once

#include <memory>

#include "base/mutex.hpp"
#include "gst/gobject/ref.hpp"

namespace cudaring::gst {

/// Uses the buffers of frames with thousands of regions again, with their analytics metas.
///
/// GStreamer keeps a byte for each pair of a meta's parts, and clears them all as it frees the
/// meta. For 4,000 tracked regions that is 64 MB, which takes several times as long in new pages as
/// in used ones. Thread-safe.
class AnalyticsRecycler : public std::enable_shared_from_this<AnalyticsRecycler> {
 public:
  /// Gives a buffer with the contents of `buffer`, and an empty analytics meta that has room for
  /// that many parts. If they are few, or `buffer` is a pool's, it gives `buffer` as it is.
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
