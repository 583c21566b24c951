#pragma once

#include <gst/base/gstbasesrc.h>

#include "base/mutex.hpp"
#include "gst/gobject/errors.hpp"
#include "gst/source/analytics_recycler.hpp"
#include "gst/source/buffer_factory.hpp"
#include "gst/source/delivery.hpp"
#include "gst/source/restamper.hpp"
#include "gst/source/settings.hpp"

namespace cudaring::gst {

/// One run of a source, from start to stop. It turns the consumer's frames into buffers, and pushes
/// the caps, segment and events that go ahead of each.
class SourceStream {
 public:
  SourceStream(GstBaseSrc* source, SourceSettings settings, SharedContext& context);

  // For any thread.

  [[nodiscard]] Consumer& consumer() { return consumer_; }
  [[nodiscard]] Ref<GstCaps> offers() const;
  /// How far behind its producer this source can fall before it drops frames.
  [[nodiscard]] GstClockTime queue_time() const;
  void note_qos(int64_t deadline_ns) { restamper_.note_synchronizing(deadline_ns); }
  void note_resumed();

  /// Leaves the ring, once the source has stopped streaming. This object then gives no more frames.
  void leave();
  [[nodiscard]] bool has_left() const { return left_; }

  // For the streaming thread.

  GstFlowReturn next(Ref<GstBuffer>& buffer);
  bool negotiate();
  void decide_allocation(GstQuery* query);

  /// Releases the frame and the buffers that the streaming thread held, once that has stopped.
  void clear() {
    drop_unpushed();
    buffers_.reset();
  }
  void drop_unpushed() { arrival_.reset(); }

 private:
  [[nodiscard]] ConsumerOptions consumer_options();
  /// A frame whose description has been read and checked. It is kept if a flush interrupts its caps
  /// negotiation.
  struct Arrival {
    Frame frame;
    ReceivedMetas metas;
    bool jumped = false;  ///< The producer is new, or has flushed.
  };

  Status take(Frame& frame);
  void read(Frame& frame);
  GstFlowReturn deliver(Ref<GstBuffer>& buffer);
  [[nodiscard]] bool should_copy(const Frame& frame) const;
  void report(ConsumerEvent event);

  GstBaseSrc* const source_;
  const SourceSettings settings_;
  SharedContext& context_;
  Restamper restamper_;
  std::atomic<bool> ring_ended_ = false;
  std::atomic<bool> left_ = false;

  std::optional<BufferFactory> buffers_{std::in_place};
  const std::shared_ptr<AnalyticsRecycler> recycler_ = std::make_shared<AnalyticsRecycler>();
  std::optional<Arrival> arrival_;
  EventPusher events_{source_};
  WarnOnce warn_{GST_ELEMENT_CAST(source_)};
  uint64_t stream_id_ = 0;
  Memory ring_memory_ = Memory::host;
  bool negotiated_ = false;
  bool warned_of_max_held_ = false;
  const int64_t started_ns_ = now_ns();

  mutable Mutex mutex_;  // A leaf lock.
  Ref<GstCaps> offers_ GUARDED_BY(mutex_);
  GstClockTime frame_duration_ GUARDED_BY(mutex_) = GST_CLOCK_TIME_NONE;
  /// The sequence number and the PTS of the last frame delivered.
  std::pair<uint64_t, GstClockTime> last_delivered_ GUARDED_BY(mutex_);

  Consumer consumer_;  // Last, since its callbacks use the other members.
};

}  // namespace cudaring::gst
