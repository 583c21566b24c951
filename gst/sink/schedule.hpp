#pragma once

#include <gst/base/gstbasesink.h>

#include <optional>

#include "cudaring/frame.hpp"

namespace cudaring::gst {

/// Relates a sink's buffers to CLOCK_MONOTONIC, which processes share. For the streaming thread.
class Schedule {
 public:
  explicit Schedule(GstBaseSink* sink) : sink_(sink) {}

  /// When the buffer was captured and was due to be shown, and its stream time, where those are
  /// known.
  [[nodiscard]] FrameInfo times_of(GstBuffer* buffer);

  /// Prevents a burst of the frames that became due while `buffer` waited for consumers. A non-live
  /// source is delayed by that time, through ts-offset. A live source's backlog is skipped, unless
  /// a consumer is `lossless`.
  void make_up_for_wait(GstBuffer* buffer, bool lossless);
  [[nodiscard]] bool is_backlog(GstBuffer* buffer) const;

  /// Whether upstream can block without loss: it is not live, or it is a lossless consumer of
  /// another ring, whose own sink applies `max-delay`.
  [[nodiscard]] bool upstream_can_wait();

  /// How long ago the buffer was due, if it has a running time.
  [[nodiscard]] std::optional<Timeout> lateness(GstBuffer* buffer) const;

  /// For a flush or a stop, after which running time starts again.
  void reset();

 private:
  [[nodiscard]] std::optional<int64_t> running_time(GstBuffer* buffer) const;
  [[nodiscard]] int64_t due_time(int64_t running_ns) const;
  [[nodiscard]] bool upstream_is_live();

  GstBaseSink* sink_;
  std::optional<bool> live_;
  std::optional<bool> can_wait_;
  int64_t put_back_ns_ = 0;
  int64_t backlog_until_ns_ = 0;
};

}  // namespace cudaring::gst
