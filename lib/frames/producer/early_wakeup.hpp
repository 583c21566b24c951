#pragma once

#include <utility>

#include "frames/producer/peer.hpp"
#include "os/idle_cores.hpp"

namespace cudaring::frames {

/// Decides when to wake consumers ahead of an offer. Waking a thread takes about as long as
/// enqueuing a frame's GPU work, so overlapping the two cuts the latency. For the measurements, see
/// "The early wake-up" in docs/internals/architecture.md.
class EarlyWakeup {
 public:
  /// Wakes the consumers that wait on their futex, which then spin for the offer, and small
  /// Batchers. Thread-safe.
  static void alert(const Peers& peers) {
    // Each consumer needs an idle core. On a busy one, the scheduler repays a thread's spinning by
    // making it wait out another's time slice, which takes milliseconds.
    if (peers.size() > std::min<size_t>(most_alerted, os::idle_cores())) return;
    for (const auto& peer : peers) peer->doorbell.alert_consumer();
  }

  void note_offer(int64_t lent_ns, int64_t offered_ns) {
    last_write_was_quick_ = offered_ns - lent_ns < quick_write.count();
    last_offer_ns_ = offered_ns;
  }

  /// Whether to alert consumers when the next slot is acquired. True once after each quickly
  /// written frame, so that a writer which stops publishing does not keep waking the consumers.
  bool is_due(int64_t now_ns) {
    return std::exchange(last_write_was_quick_, false) &&
           now_ns - last_offer_ns_ > least_pause.count();
  }

 private:
  /// With more consumers, the first would be awake long before the last had been alerted.
  static constexpr size_t most_alerted = 12;

  /// A writer that only enqueues GPU work offers a slot within this time of getting it.
  static constexpr Timeout quick_write = std::chrono::microseconds(200);

  /// With less time between frames no core idles for long, so an alert costs more than it saves.
  static constexpr Timeout least_pause = std::chrono::microseconds(200);

  bool last_write_was_quick_ = false;
  int64_t last_offer_ns_ = 0;
};

}  // namespace cudaring::frames
