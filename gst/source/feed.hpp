#pragma once

#include <gst/base/gstbasesrc.h>

#include <mutex>

#include "gst/common/event_log.hpp"
#include "gst/common/heat.hpp"
#include "gst/source/inlet.hpp"
#include "gst/source/restamper.hpp"
#include "gst/source/settings.hpp"

namespace cudaring::gst {

/// One run of a source, from start to stop: takes frames, and pushes what goes ahead of each.
class Feed {
 public:
  Feed(GstBaseSrc* source, SourceSettings settings, SharedContext& context);

  // For any thread.

  [[nodiscard]] Consumer& consumer() { return consumer_; }
  [[nodiscard]] Ref<GstCaps> offers() const;
  /// How far behind its producer this source can fall before it drops frames.
  [[nodiscard]] GstClockTime queue_time() const;
  void note_qos(int64_t deadline_ns) { restamper_.note_synchronizing(deadline_ns); }
  void note_resumed();

  // For the streaming thread.

  GstFlowReturn next(Ref<GstBuffer>& buffer);
  bool negotiate();
  void decide_allocation(GstQuery* query);

  /// Gives back what the streaming thread held. It has stopped.
  void clear() { inlet_.reset(); }

 private:
  Status take(Frame& frame);
  GstFlowReturn deliver(Frame& frame, Ref<GstBuffer>& buffer);
  [[nodiscard]] bool should_copy(const Frame& frame) const;
  void push(const std::vector<Ref<GstEvent>>& events) const;
  PLUGIN_COLD void post_qos(GstBuffer* buffer);
  void report(const ConsumerEvent& event);

  GstBaseSrc* const source_;
  const SourceSettings settings_;
  SharedContext& context_;
  Restamper restamper_;

  std::optional<Inlet> inlet_{std::in_place};
  EventLogReader log_;
  uint64_t stream_id_ = 0;
  Memory ring_memory_ = Memory::host;
  bool negotiated_ = false;
  bool warned_of_max_held_ = false;
  const int64_t started_ns_ = now_ns();

  mutable std::mutex mutex_;  // Guards the next three, which other threads read. Innermost.
  Ref<GstCaps> offers_;
  GstClockTime frame_duration_ = GST_CLOCK_TIME_NONE;
  std::pair<uint64_t, GstClockTime> last_delivered_;  // Its sequence number and its PTS.

  Consumer consumer_;  // Last, since its thread uses the rest.
};

}  // namespace cudaring::gst
