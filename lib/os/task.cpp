#include "os/task.hpp"

#include <array>
#include <atomic>
#include <map>
#include <set>

#include "base/mutex.hpp"
#include "os/fork.hpp"
#include "os/thread.hpp"
#include "os/wait.hpp"

namespace cudaring::os {

/// Runs tasks' turns in the order in which they are due.
///
/// Its free threads all sleep on one epoll set, which has the watched descriptors and a timer for
/// the next turn, and the kernel wakes one thread for each event. The last free thread is the
/// standby: it takes a turn only once the others are stuck, and then starts a new standby first.
/// So a pool has two threads, one more for each turn that is stuck, and none without tasks.
class ThreadPool {
 public:
  explicit ThreadPool(const char* thread_name) : thread_name_(thread_name) {
    sources_.add_edge_triggered(timer_.fd(), timer_tag);
  }

  [[nodiscard]] uint64_t new_id() { return ++last_id_; }

  // Task documents these.

  void start(uint64_t id, Task::Turn& turn) {
    const Lock lock(mutex_);
    while (threads_ < least_threads) add_thread();
    const Deadline now(Timeout(0));
    tasks_.emplace(id, Record{std::move(turn), now});
    queue_.emplace(now, id);
    set_timer();
  }

  void signal_by(uint64_t id, Deadline deadline) {
    const Lock lock(mutex_);
    wake(id, deadline);
    set_timer();
  }

  void watch(uint64_t id, int fd, short events) const { sources_.watch_once(fd, events, id); }

  void finish(uint64_t id) {
    Task::Turn turn;  // Destroyed after unlocking, since it may own anything.
    const Lock lock(mutex_);
    const auto found = tasks_.find(id);
    if (found == tasks_.end()) return;
    Record& task = found->second;
    if (task.is_running) {
      task.is_finished = true;  // Its thread removes it after the turn.
      while (!is_current(id) && tasks_.contains(id)) task_removed_.wait(mutex_);
      return;
    }
    turn.swap(task.turn);
    queue_.erase({task.due, id});
    tasks_.erase(found);
    set_timer();
  }

  [[nodiscard]] bool was_woken(uint64_t id) {
    const Lock lock(mutex_);
    return tasks_.at(id).was_woken;
  }

  [[nodiscard]] bool is_current(uint64_t id) const { return current == std::pair(this, id); }

  const ForkWitness fork;

 private:
  /// One to take the turns, and the standby.
  static constexpr int least_threads = 2;

  /// The threads count as stuck once none has started a turn for this long.
  static constexpr std::chrono::milliseconds stuck_time{5};

  static constexpr uint64_t timer_tag = 0;  // Any other tag is a task's id.

  struct Record {
    Task::Turn turn;
    Deadline due;
    bool is_woken = true;    // For the next turn.
    bool was_woken = false;  // For the running one.
    bool is_running = false;
    bool is_finished = false;
  };

  void add_thread() REQUIRES(mutex_) {
    start_thread(thread_name_, [this] { work(); }).detach();
    ++threads_;
  }

  [[nodiscard]] int free_threads() const REQUIRES(mutex_) { return threads_ - running_; }
  [[nodiscard]] bool only_standby_is_free() const REQUIRES(mutex_) {
    return running_ > 0 && free_threads() <= 1;
  }

  /// When a free thread has to take the next turn.
  [[nodiscard]] Deadline next_turn() const REQUIRES(mutex_) {
    const Deadline due = queue_.empty() ? Deadline() : queue_.begin()->first;
    return only_standby_is_free() ? std::max(due, stuck_at_) : due;
  }

  /// Call it after each change to the tasks. Once none is left, it wakes a thread to exit.
  void set_timer() REQUIRES(mutex_) {
    const Deadline due = tasks_.empty() ? Deadline(Timeout(0)) : next_turn();
    if (std::exchange(timer_due_, due) != due) timer_.start(due.remaining());
  }

  void wake(uint64_t id, Deadline due) REQUIRES(mutex_) {
    const auto found = tasks_.find(id);
    if (found == tasks_.end()) return;
    Record& task = found->second;
    task.is_woken = true;
    if (task.due <= due) return;
    if (auto place = queue_.extract({std::exchange(task.due, due), id})) {
      place.value().first = due;
      queue_.insert(std::move(place));
    }
  }

  /// The body of each thread.
  void work() {
    const Lock lock(mutex_);
    while (!tasks_.empty()) {
      if (next_turn().passed()) {
        take_turn();
      } else if (free_threads() > least_threads) {
        break;
      } else {
        sleep();
      }
    }
    --threads_;
    set_timer();
  }

  void sleep() REQUIRES(mutex_) {
    set_timer();
    std::array<uint64_t, 64> buffer;
    mutex_.unlock();
    const std::span<const uint64_t> tags = sources_.wait_for_tags(buffer);
    mutex_.lock();
    for (const uint64_t tag : tags) {
      if (tag == timer_tag) timer_due_ = {};
      wake(tag, Deadline(Timeout(0)));
    }
  }

  void take_turn() REQUIRES(mutex_) {
    if (only_standby_is_free()) {
      try {
        add_thread();
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
        // At the limit on threads. Going on with no standby is better than waiting.
      }
    }
    auto place = queue_.extract(queue_.begin());
    const uint64_t id = place.value().second;
    Record& task = tasks_.at(id);
    task.due = {};
    task.was_woken = std::exchange(task.is_woken, false);
    task.is_running = true;
    ++running_;
    stuck_at_ = Deadline(stuck_time);
    set_timer();

    Deadline next;
    run_unlocked(id, [&] { next = task.turn(); });
    if (task.is_finished) {
      run_unlocked(id, [&] { task.turn = nullptr; });
      tasks_.erase(id);
      task_removed_.notify_all();
    } else {
      task.is_running = false;
      place.value().first = task.due = std::min(task.due, next);
      queue_.insert(std::move(place));
    }
    --running_;
  }

  template <class Action>
  void run_unlocked(uint64_t id, Action action) REQUIRES(mutex_) {
    mutex_.unlock();
    current = {this, id};
    never_throw(action);
    current = {};
    mutex_.lock();
  }

  /// The task whose turn this thread is in.
  static inline thread_local std::pair<const ThreadPool*, uint64_t> current;

  const char* const thread_name_;
  const ReadySet sources_;
  const Timer timer_;
  std::atomic<uint64_t> last_id_ = timer_tag;

  Mutex mutex_;  // Innermost.
  ConditionVariable task_removed_;
  std::map<uint64_t, Record> tasks_ GUARDED_BY(mutex_);
  std::set<std::pair<Deadline, uint64_t>> queue_ GUARDED_BY(mutex_);  // Those that are not running.
  int threads_ GUARDED_BY(mutex_) = 0;
  int running_ GUARDED_BY(mutex_) = 0;
  Deadline stuck_at_ GUARDED_BY(mutex_);
  Deadline timer_due_ GUARDED_BY(mutex_);
};

namespace {

/// Each kind is a type of its own, so that a pool is made only when it is first used.
template <Pool kind>
ThreadPool& pool_named(const char* thread_name) {
  struct OfThisKind : ThreadPool {
    using ThreadPool::ThreadPool;
  };
  return of_this_process<OfThisKind>(thread_name);
}

ThreadPool& thread_pool(Pool kind) {
  if (kind == Pool::link) return pool_named<Pool::link>("cudaring-link");
  if (kind == Pool::work) return pool_named<Pool::work>("cudaring-work");
  return pool_named<Pool::gpu>("cudaring-gpu");
}

}  // namespace

Task::Task(Pool pool) : pool_(thread_pool(pool)), id_(pool_.new_id()) {}

void Task::start(Turn turn) const {
  pool_.start(id_, turn);
}

// A forked child's copy of a pool has no threads, and its mutex may be locked for ever.

void Task::signal_by(Deadline deadline) const noexcept {
  if (!pool_.fork.is_copy()) never_throw([&] { pool_.signal_by(id_, deadline); });
}

void Task::finish() const noexcept {
  if (!pool_.fork.is_copy()) never_throw([&] { pool_.finish(id_); });
}

void Task::watch(int fd, short events) const {
  if (fd >= 0) pool_.watch(id_, fd, events);
}

bool Task::was_woken() const {
  return pool_.was_woken(id_);
}

bool Task::is_current() const noexcept {
  return pool_.is_current(id_);
}

}  // namespace cudaring::os
