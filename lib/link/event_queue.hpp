#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/mutex.hpp"
#include "cudaring/producer.hpp"
#include "os/task.hpp"

namespace cudaring::link {

/// A producer's events, on their way from any thread to the control task, which calls the
/// application with no lock held. Thread-safe.
class EventQueue {
 public:
  void post(ProducerEvent event) {
    const Lock lock(mutex_);
    events_.push_back(std::move(event));
    task_.signal();
  }

  /// `consumer` is the name of the consumer that the warning is about, if any.
  void warn(std::string message, std::string consumer = {}) {
    post({ProducerEvent::Kind::warning, std::move(consumer), std::move(message)});
  }

  [[nodiscard]] std::vector<ProducerEvent> take() {
    const Lock lock(mutex_);
    return std::exchange(events_, {});
  }

  /// The control task. Signal it when there is any other work for it.
  [[nodiscard]] const os::Task& task() const { return task_; }

 private:
  const os::Task task_{os::Pool::work};
  Mutex mutex_;
  std::vector<ProducerEvent> events_ GUARDED_BY(mutex_);
};

}  // namespace cudaring::link
