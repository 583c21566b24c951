#include "frames/sync/completions.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <list>
#include <optional>
#include <thread>

#include "base/deadline.hpp"
#include "base/fail.hpp"
#include "base/mutex.hpp"
#include "frames/sync/fence.hpp"
#include "os/fork.hpp"
#include "os/task.hpp"

namespace cudaring::sync {
namespace {

using namespace std::chrono_literals;

// Events are polled, since blocking on one event would delay those that complete earlier.
constexpr auto first_pause = 100us;
constexpr auto longest_pause = 1000us;

}  // namespace

/// Counts a queue that has outlived its Completions, and still has work. The process waits up to
/// 1 s for those at exit, so that they do not call the driver as it shuts down.
class Orphan {
 public:
  Orphan() {
    static const os::ForkWitness fork;
    [[maybe_unused]] static const int once = std::atexit([] {
      for (const Deadline end(1s); !fork.is_copy() && count > 0 && !end.passed();) {
        std::this_thread::sleep_for(1ms);
      }
    });
    ++count;
  }
  Orphan(const Orphan&) = delete;
  Orphan& operator=(const Orphan&) = delete;
  ~Orphan() { --count; }

 private:
  static inline std::atomic<int> count = 0;
};

/// What the task shares with its owner. No CUDA call or action runs under the mutex.
class Completions::Queue {
 public:
  explicit Queue(Context context) : fences_(std::move(context)) {}

  void after(std::span<const Stream> streams, Action action) {
    Fences::Fence fence = fences_.mark(streams);
    if (fence.empty()) return action();
    const Lock lock(mutex_);
    pending_.push_back({std::move(fence), std::move(action)});
    if (pending_.size() > 1) return;
    pause_ = first_pause;
    task.signal_by(Deadline(pause_));
  }

  void dispose(std::shared_ptr<void> object) {
    const Lock lock(mutex_);
    garbage_.push_back(std::move(object));
    task.signal();
  }

  /// Runs the actions that are due. Only the task passes `may_block`, with which this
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
    polled_.notify_all();
  }

  Deadline take_turn() {
    poll(true);
    const Lock lock(mutex_);
    if (idle()) {
      if (orphan_) task.finish();
      return {};
    }
    pause_ = std::min(2 * pause_, longest_pause);
    return Deadline(pause_);
  }

  void drain() {
    const Lock lock(mutex_);
    const auto captured = [](const Pending& item) { return !item.fence.captured.empty(); };
    while (polling_ > 0 || !garbage_.empty() || !std::ranges::all_of(pending_, captured)) {
      polled_.wait(mutex_);
    }
  }

  /// Finishes the task: now if all work is done, and otherwise once it is.
  void stop() {
    Lock lock(mutex_);
    if (!idle()) {
      orphan_.emplace();
      return task.signal();
    }
    lock.unlock();
    task.finish();
  }

  const os::Task task{os::Pool::gpu};

 private:
  struct Pending {
    Fences::Fence fence;
    Action action;
  };

  [[nodiscard]] bool idle() const REQUIRES(mutex_) {
    return polling_ == 0 && pending_.empty() && garbage_.empty();
  }

  Mutex mutex_;
  std::optional<Orphan> orphan_ GUARDED_BY(mutex_);  // Outlives `fences_`, which calls the driver.
  Fences fences_;
  ConditionVariable polled_;
  std::list<Pending> pending_ GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<void>> garbage_ GUARDED_BY(mutex_);
  int polling_ GUARDED_BY(mutex_) = 0;  // Calls of poll() that are working on items.
  std::chrono::microseconds pause_ GUARDED_BY(mutex_) = first_pause;
};

Completions::Completions(Context context) : queue_(std::make_shared<Queue>(std::move(context))) {
  queue_->task.start([queue = queue_] { return queue->take_turn(); });
}

Completions::~Completions() {
  queue_->stop();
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
  if (!queue_->task.is_current()) never_throw([&] { queue_->drain(); });
}

}  // namespace cudaring::sync
