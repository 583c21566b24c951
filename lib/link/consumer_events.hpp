// The events that are passed to a consumer's on_event.
#pragma once

#include <deque>

#include "cudaring/consumer.hpp"
#include "link/link.hpp"
#include "os/task.hpp"

namespace cudaring::link {

ConsumerEvent connected_event(const std::string& address, const Link& link);
ConsumerEvent torn_event(const std::string& address, const Link& link, std::vector<uint64_t> torn);
ConsumerEvent ended_event(const std::string& address, const Link& link, const Outcome& outcome);

/// Calls on_event in a task of its own, in order, so that the ConnectionTask never waits for the
/// application. Thread-safe.
class ConsumerEvents {
 public:
  using OnEvent = std::function<void(const ConsumerEvent&)>;

  /// `poster` is signalled whenever all_handled() becomes true.
  ConsumerEvents(const OnEvent& on_event, const os::Task& poster)
      : on_event_(on_event), poster_(poster) {}

  /// Keeps `owner` until finish(), since on_event may destroy the consumer.
  void start(std::shared_ptr<void> owner);

  void post(ConsumerEvent event);

  /// Whether on_event has returned from every event. Waiting for that bounds the queue.
  [[nodiscard]] bool all_handled() const { return unhandled_ == 0; }

  /// Ends the task, and waits for a running on_event, unless that is the caller.
  void finish() const noexcept { task_.finish(); }

  /// Like finish(), and then delivers the remaining events on this thread. Call it once.
  void flush();

 private:
  /// False if there is none.
  bool deliver_one();

  const OnEvent& on_event_;
  const os::Task& poster_;
  const os::Task task_{os::Pool::work};
  std::atomic<size_t> unhandled_ = 0;  // Those in the queue, and the one in on_event.
  Mutex mutex_;
  std::deque<ConsumerEvent> queue_ GUARDED_BY(mutex_);
};

}  // namespace cudaring::link
