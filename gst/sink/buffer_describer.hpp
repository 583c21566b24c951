#pragma once

#include <vector>

#include "cudaring/frame.hpp"
#include "gst/gobject/errors.hpp"
#include "gst/metadata/event_log.hpp"
#include "gst/metadata/metas.hpp"

namespace cudaring::gst {

/// Builds each buffer's FrameInfo from its timestamps, flags and metas, and the pad's events. It
/// warns of whatever cannot be sent to consumers. For the streaming thread.
class BufferDescriber {
 public:
  explicit BufferDescriber(GstElement* sink) : sink_(sink) {}

  void handle_event(GstEvent* event);

  /// `times` has the capture and presentation times. The result is valid until the next call.
  [[nodiscard]] FrameInfo describe(GstBuffer* buffer, const FrameInfo& times, std::string_view caps,
                                   const MetaOptions& options);

  /// Counts a buffer that got a sequence number.
  void count_frame() { events_.count_frame(); }

  [[nodiscard]] Bytes stream_data() { return events_.bytes(); }

 private:
  GstElement* sink_;
  EventLogWriter events_;
  std::vector<std::byte> metadata_;
  WarnOnce warn_{sink_};
};

}  // namespace cudaring::gst
