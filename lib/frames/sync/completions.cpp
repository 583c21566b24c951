#include "frames/sync/completions.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <list>

#include "base/deadline.hpp"
#include "base/mutex.hpp"
#include "frames/sync/fence.hpp"
#include "os/fork.hpp"
#include "os/thread.hpp"

namespace cudaring::sync {
namespace {

using namespace std::chrono_literals;

// Events are polled, since blocking on one event would delay those that complete earlier.
constexpr auto first_pause = 100us;
constexpr auto longest_pause = 1000us;

/// Threads that have outlived their Completions, and still have work.
std::atomic<int> detached_threads = 0;

/// Waits up to 1 s at exit for detached threads, so they do not call the driver as it shuts down.
void wait_for_detached_threads_at_exit() {
  static const os::ForkWitness fork;
  [[maybe_unused]] static const int once = std::atexit([] {
    for (const Deadline end(1s); !fork.is_copy() && detached_threads > 0 && !end.passed();) {
      std::this_thread::sleep_for(1ms);
    }
  });
}

}  // namespace

/// What the thread shares with its owner. No CUDA call or action runs under the mutex.
class Completions::Queue {
 public:
  explicit Queue(Context context) : fences_(std::move(context)) {}

  void after(std::span<const Stream> streams, Action action) {
    Fences::Fence fence = fences_.mark(streams);
    if (fence.empty()) return action();
    const Lock lock(mutex_);
    pending_.push_back({std::move(fence), std::move(action)});
    if (pending_.size() == 1) changed_.notify_all();
  }

  void dispose(std::shared_ptr<void> object) {
    const Lock lock(mutex_);
    garbage_.push_back(std::move(object));
    changed_.notify_all();
  }

  /// Runs the actions that are due. Only the Completions thread passes `may_block`, with which this
  /// also frees the garbage and waits for the context where a fence needs that.
  void poll(bool may_block) {
    std::list<Pending> items;
    std::vector<std::shared_ptr<void>> garbage;
    Lock lock(mutex_);
    items.swap(pending_);
    if (may_block) garbage.swap(garbage_);
    if (items.empty() && garbage.empty()) return;
    ++polling_;
    lock.unlock();

    items.remove_if([&](Pending& item) {
      if (may_block) fences_.wait_for_context(item.fence);
      fences_.update(item.fence);
      if (item.fence.empty()) never_throw(item.action);
      return item.fence.empty();
    });
    lock.lock();
    pending_.splice(pending_.begin(), items);  // Requeue first: freeing may wait for the GPU.
    lock.unlock();
    garbage.clear();
    lock.lock();
    --polling_;
    changed_.notify_all();
  }

  void run() {
    for (auto pause = first_pause;; pause = std::min(pause * 2, longest_pause)) {
      Lock lock(mutex_);
      if (pending_.empty()) pause = first_pause;
      while (!stopping_ && pending_.empty() && garbage_.empty()) changed_.wait(mutex_);
      if (stopping_ && idle()) return;
      const bool has_garbage = !garbage_.empty();
      lock.unlock();
      if (!has_garbage) std::this_thread::sleep_for(pause);
      poll(true);
    }
  }

  void drain() {
    const Lock lock(mutex_);
    const auto captured = [](const Pending& item) { return !item.fence.captured.empty(); };
    while (polling_ > 0 || !garbage_.empty() || !std::ranges::all_of(pending_, captured)) {
      changed_.wait(mutex_);
    }
  }

  /// Makes run() return once all work is done. True if it is done already.
  bool stop() {
    const Lock lock(mutex_);
    stopping_ = true;
    changed_.notify_all();
    detached_ = !idle();
    if (detached_) ++detached_threads;
    return !detached_;
  }

  [[nodiscard]] bool detached() const { return detached_; }

 private:
  struct Pending {
    Fences::Fence fence;
    Action action;
  };

  [[nodiscard]] bool idle() const REQUIRES(mutex_) {
    return polling_ == 0 && pending_.empty() && garbage_.empty();
  }

  Fences fences_;
  std::atomic<bool> detached_ = false;

  Mutex mutex_;
  ConditionVariable changed_;
  std::list<Pending> pending_ GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<void>> garbage_ GUARDED_BY(mutex_);
  int polling_ GUARDED_BY(mutex_) = 0;  // Calls of poll() that are working on items.
  bool stopping_ GUARDED_BY(mutex_) = false;
};

Completions::Completions(Context context)
    : queue_(std::make_shared<Queue>(std::move(context))),
      thread_(os::start_thread("cudaring-gpu", [queue = queue_]() mutable {
        queue->run();
        const bool detached = queue->detached();
        queue.reset();
        if (detached) --detached_threads;
      })) {}

Completions::~Completions() {
  if (queue_->stop()) {
    os::finish_thread(thread_);
  } else {
    wait_for_detached_threads_at_exit();
    thread_.detach();
  }
}

void Completions::after(std::span<const Stream> streams, Action action) noexcept {
  never_throw([&] { queue_->after(streams, std::move(action)); });
}

void Completions::dispose(std::shared_ptr<void> object) noexcept {
  never_throw([&] { queue_->dispose(std::move(object)); });
}

void Completions::poll() noexcept {
  never_throw([&] { queue_->poll(false); });
}

void Completions::drain() noexcept {
  if (thread_.get_id() != std::this_thread::get_id()) never_throw([&] { queue_->drain(); });
}

}  // namespace cudaring::sync
