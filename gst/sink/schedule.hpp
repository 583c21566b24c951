#pragma once

#include <gst/base/gstbasesink.h>

#include <optional>

#include "cudaring/frame.hpp"

namespace cudaring::gst {

/// Relates a sink's buffers to the clock that processes share. For the streaming thread.
class Schedule {
 public:
  explicit Schedule(GstBaseSink* sink) : sink_(sink) {}

  /// When the buffer was captured and was due to be shown, where that is known.
  [[nodiscard]] FrameInfo times_of(GstBuffer* buffer);

  /// After a wait for consumers with `buffer` in hand, keeps the frames that fell due meanwhile
  /// from coming in a burst. A file is put back by that time, and a camera's backlog is left out,
  /// unless a consumer is `lossless`.
  void make_up_for_wait(GstBuffer* buffer, bool lossless);
  [[nodiscard]] bool is_backlog(GstBuffer* buffer) const;

  /// For a flush or a stop, after which running time starts again.
  void reset();

 private:
  [[nodiscard]] std::optional<int64_t> running_time(GstBuffer* buffer) const;
  [[nodiscard]] int64_t due_time(int64_t running_ns) const;
  [[nodiscard]] bool upstream_is_live();

  GstBaseSink* sink_;
  std::optional<bool> live_;
  int64_t put_back_ns_ = 0;
  int64_t backlog_until_ns_ = 0;
};

}  // namespace cudaring::gst
