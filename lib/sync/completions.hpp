#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "cuda/handles.hpp"

namespace cudaring::sync {

/// Runs actions once GPU work has ended, with nobody waiting for it and nothing added that could
/// hold up a stream. A failed context runs no more work, so its actions run at once.
class Completions {
 public:
  using Action = std::function<void()>;

  explicit Completions(Context context) : context_(std::move(context)) {}
  Completions(const Completions&) = delete;
  Completions& operator=(const Completions&) = delete;
  ~Completions();

  /// Runs `action` after the work now on `streams`. If they are idle it runs right here, and the
  /// GPU is not touched: even an event would make it switch to this process.
  void after(std::span<const Stream> streams, Action action) noexcept;

  /// The same, but always on this object's thread, for an action that may block.
  void later(Stream stream, Action action) noexcept;

  /// Runs the actions that are due, without waiting for the thread to notice.
  void poll() noexcept;

 private:
  struct Pending {
    std::vector<cuda::OwnedEvent> events;
    Action action;
  };

  std::vector<cuda::OwnedEvent> mark_busy(std::span<const Stream> streams) noexcept;
  void enqueue(Pending pending);
  void run();

  Context context_;
  std::mutex mutex_;  // Never held while an action runs.
  std::condition_variable changed_;
  std::list<Pending> pending_;
  std::vector<cuda::OwnedEvent> spare_events_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace cudaring::sync
