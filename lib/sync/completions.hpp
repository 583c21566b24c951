#pragma once

#include <functional>
#include <memory>
#include <span>
#include <thread>

#include "cudaring/common.hpp"

namespace cudaring::sync {

/// Runs actions once GPU work has ended, with nobody waiting for it and nothing added that could
/// hold up a stream. It has a thread, which also does the freeing that may wait for the GPU.
/// Thread-safe, and only drain() blocks.
class Completions : public std::enable_shared_from_this<Completions> {
 public:
  using Action = std::function<void()>;

  explicit Completions(Context context);
  Completions(const Completions&) = delete;
  Completions& operator=(const Completions&) = delete;
  /// Leaves what is still pending to the thread, which ends after that.
  ~Completions();

  /// Runs `action` after the work now on `streams`: right here if they are idle. A stream that is
  /// under a graph capture has to exist until the action has run.
  void after(std::span<const Stream> streams, Action action) noexcept;

  /// Drops the reference on the thread. It makes no CUDA call itself.
  void dispose(std::shared_ptr<void> object) noexcept;

  /// Shares an object, and has the thread destroy it in the end.
  template <class T>
  std::shared_ptr<T> manage(std::unique_ptr<T> object) {
    return {object.release(),
            [self = shared_from_this()](T* last) { self->dispose(std::shared_ptr<T>(last)); }};
  }

  /// Runs the actions that are due, without waiting for the thread to notice.
  void poll() noexcept;

  /// Waits until all is done, but for what a graph capture holds up: that may be the caller's own.
  void drain() noexcept;

 private:
  class Queue;
  std::shared_ptr<Queue> queue_;
  std::thread thread_;
};

}  // namespace cudaring::sync
