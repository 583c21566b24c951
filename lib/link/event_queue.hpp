#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/mutex.hpp"
#include "cudaring/producer.hpp"
#include "os/wait.hpp"

namespace cudaring::link {

/// A producer's events, on their way from any thread to the control thread, which calls the
/// application with no lock held. Thread-safe.
class EventQueue {
 public:
  void post(ProducerEvent event) {
    const Lock lock(mutex_);
    events_.push_back(std::move(event));
    wakeup_.signal();
  }

  /// `consumer` is the name of the consumer that the warning is about, if any.
  void warn(std::string message, std::string consumer = {}) {
    post({ProducerEvent::Kind::warning, std::move(consumer), std::move(message)});
  }

  [[nodiscard]] std::vector<ProducerEvent> take() {
    const Lock lock(mutex_);
    return std::exchange(events_, {});
  }

  /// Ends the control thread's sleep, for an event or for any other work.
  [[nodiscard]] const os::Wakeup& wakeup() const { return wakeup_; }

 private:
  const os::Wakeup wakeup_;
  Mutex mutex_;  // Innermost.
  std::vector<ProducerEvent> events_ GUARDED_BY(mutex_);
};

}  // namespace cudaring::link
