#pragma once

#include <span>
#include <vector>

#include "base/mutex.hpp"
#include "cuda/handles.hpp"

namespace cudaring::sync {

/// Marks points in streams, and tells when the GPU has passed them. Thread-safe.
///
/// A CUDA error does not count as having passed a point: the fence then waits for the whole
/// context. The exception is a context that has failed, since that runs no more work.
class Fences {
 public:
  /// The work that some streams had at one moment.
  struct Fence {
    std::vector<cuda::OwnedEvent> events;
    std::vector<Stream> captured;  ///< Under a graph capture, and marked once that has ended.
    bool whole_context = false;    ///< A stream could not be marked, so wait for the whole context.

    [[nodiscard]] bool empty() const {
      return events.empty() && captured.empty() && !whole_context;
    }
  };

  explicit Fences(Context context);

  /// The fence is empty if the streams are idle. No event is recorded then, since even an event
  /// would make the GPU switch to this process.
  [[nodiscard]] Fence mark(std::span<const Stream> streams);

  /// Drops the parts of the fence that have been passed. It does not wait.
  void update(Fence& fence);

  /// Waits for the whole context, if the fence needs that.
  void wait_for_context(Fence& fence);

 private:
  void mark(Stream stream, Fence& fence);
  [[nodiscard]] cuda::OwnedEvent take_event();
  void note_error(CUresult result, const char* call, Fence& fence);

  const Context context_;
  Mutex mutex_;
  std::vector<cuda::OwnedEvent> spare_events_ GUARDED_BY(mutex_);
};

}  // namespace cudaring::sync
