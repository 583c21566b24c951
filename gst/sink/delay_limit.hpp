#pragma once

#include <algorithm>
#include <optional>

#include "base/fail.hpp"
#include "cudaring/common.hpp"

namespace cudaring::gst {

/// Keeps lossless consumers from putting a live stream more than `max-delay` behind. It adds up the
/// time spent waiting, since a consumer that is a little too slow does the same harm as one
/// that stalls. For one thread.
class DelayLimit {
 public:
  /// Calls `attempt(timeout)`, and drops each consumer of `ring` that makes it time out.
  /// @param max_delay 0 is no limit.
  /// @param lateness Gives how late the buffer is, if that is known. It tells when the stream has
  ///     caught up again.
  Status publish(auto& ring, Timeout max_delay, auto lateness, auto attempt) {
    if (delay_ > Timeout(0)) delay_ = std::min(delay_, lateness().value_or(Timeout(0)));
    Status status = attempt(Timeout(0));
    if (status != Status::timeout) return status;
    if (max_delay == Timeout(0)) return attempt(forever);
    const int64_t start_ns = now_ns();
    status = attempt(max_delay - delay_);
    delay_ += Timeout(now_ns() - start_ns);
    for (; status == Status::timeout; status = attempt(grace)) {
      ring.drop_blocking_consumer(fmt::format(
          "it is lossless and put a live stream more than max-delay, {} s, behind. Read faster, "
          "use another delivery, or raise max-delay",
          std::chrono::duration<double>(max_delay).count()));
      delay_ = {};
    }
    return status;
  }

 private:
  /// The timeout after a drop: a consumer that keeps up may have a full queue at that moment.
  static constexpr Timeout grace = std::chrono::milliseconds(200);

  Timeout delay_{0};
};

}  // namespace cudaring::gst
