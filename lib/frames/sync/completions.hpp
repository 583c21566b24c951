#pragma once

#include <functional>
#include <memory>
#include <span>

#include "cudaring/common.hpp"

namespace cudaring::sync {

/// Runs actions once GPU work has ended, without blocking the caller or holding up a stream. Its
/// task also destroys the objects whose destructors may wait for the GPU. Thread-safe, and only
/// drain() blocks.
class Completions : public std::enable_shared_from_this<Completions> {
 public:
  using Action = std::function<void()>;

  explicit Completions(Context context);
  Completions(const Completions&) = delete;
  Completions& operator=(const Completions&) = delete;
  /// Pending actions are left to the task, which finishes once they have run.
  ~Completions();

  /// Runs `action` after the work now on `streams`: right here if they are idle. A stream that is
  /// under a graph capture has to exist until the action has run.
  void after(std::span<const Stream> streams, Action action) noexcept;

  /// Drops this reference on a background thread, so that the caller makes no CUDA call.
  void dispose(std::shared_ptr<void> object) noexcept;

  /// Makes a shared_ptr whose object is destroyed on a background thread.
  template <class T>
  std::shared_ptr<T> manage(std::unique_ptr<T> object) {
    return {object.release(),
            [self = shared_from_this()](T* last) { self->dispose(std::shared_ptr<T>(last)); }};
  }

  /// Runs the actions that are due, without waiting for the task to notice.
  void poll() noexcept;

  /// Waits until all work is done, except actions that wait for a graph capture to end. The capture
  /// may be the caller's own, and waiting for it would deadlock.
  void drain() noexcept;

 private:
  class Queue;
  std::shared_ptr<Queue> queue_;
};

}  // namespace cudaring::sync
