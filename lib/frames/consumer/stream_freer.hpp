#pragma once

#include <functional>
#include <thread>

#include "base/mutex.hpp"
#include "frames/consumer/timeline_reader.hpp"

namespace cudaring::frames {

/// Unblocks the CUDA streams that wait for frames which a lost producer may never finish.
///
/// One store to the timeline unblocks them, but a write that the producer had enqueued can still
/// land and set the timeline back. So a thread repeats the store until those frames are released,
/// which happens only after the stream waits have ended.
class StreamFreer {
 public:
  /// `held` gives the frames that are not released yet. It is called on the new thread.
  StreamFreer(TimelineReader& timeline, std::function<TimelineReader::Sequences()> held);
  StreamFreer(const StreamFreer&) = delete;
  StreamFreer& operator=(const StreamFreer&) = delete;
  ~StreamFreer();

 private:
  /// False once the thread has to end.
  bool pause(Timeout time);

  Mutex mutex_;
  ConditionVariable stopped_;
  bool stopping_ GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace cudaring::frames
