// What both sources send besides a buffer's contents: its flags and metas, the events before it,
// and bus messages.
#pragma once

#include <gst/base/gstbasesrc.h>

#include <vector>

#include "cudaring/consumer.hpp"
#include "gst/gobject/errors.hpp"
#include "gst/metadata/event_log.hpp"
#include "gst/metadata/metas.hpp"

namespace cudaring::gst {

/// Sets the flags, offsets and reference timestamps, but not the PTS, DTS or producer's metas.
void describe_buffer(GstBuffer* buffer, const FrameInfo& info, int64_t original_pts_ns);

/// Warns of metas and labels that downstream does not get as the producer sent them.
void warn_of_metas(const ReceivedMetas& metas, WarnOnce& warn);

/// False before the source's first segment, and after a flush until the next.
bool has_segment(GstBaseSrc* source);

/// Takes a producer's events out of its stream data, and pushes them. For the streaming thread.
class EventPusher {
 public:
  explicit EventPusher(GstBaseSrc* source) : source_(source) {}

  /// `last_sequence` is that producer's last frame from before this consumer's first.
  void start_producer(uint64_t last_sequence) { log_ = EventLogReader(last_sequence); }

  /// Corrupt stream data is thrown as ErrorCode::protocol.
  void read(Bytes stream_data);

  /// Pushes the pending events. Any that a flush rejects are kept for the next call.
  void push();

  [[nodiscard]] const EventLogReader& log() const { return log_; }

 private:
  GstBaseSrc* source_;
  EventLogReader log_;
  std::vector<Ref<GstEvent>> unpushed_;
};

/// Posts a QoS message that frames were dropped before `buffer`.
void post_qos(GstElement* source, GstBuffer* buffer, GstClockTime running_time,
              const ConsumerStats& stats);

/// Turns a consumer's event into bus messages. Their handlers may stop the element.
void post_event(GstElement* source, std::string_view address, const ConsumerEvent& event);

}  // namespace cudaring::gst
