#pragma once

#include <functional>

#include "frames/consumer/timeline_reader.hpp"
#include "os/task.hpp"

namespace cudaring::frames {

/// Unblocks the CUDA streams that wait for frames which a lost producer may never finish.
///
/// One store to the timeline unblocks them, but a write that the producer had enqueued can still
/// land and set the timeline back. So a task repeats the store until those frames are released,
/// which happens only after the stream waits have ended.
class StreamFreer {
 public:
  /// `held` gives the frames that are not released yet. It is called in the task's turns.
  StreamFreer(TimelineReader& timeline, std::function<TimelineReader::Sequences()> held);
  StreamFreer(const StreamFreer&) = delete;
  StreamFreer& operator=(const StreamFreer&) = delete;
  ~StreamFreer() { task_.finish(); }

 private:
  static constexpr std::chrono::milliseconds longest_pause{32};

  const os::Task task_{os::Pool::link};
  std::chrono::milliseconds pause_{1};
};

}  // namespace cudaring::frames
