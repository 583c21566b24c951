#pragma once

#include <deque>

#include "base/region_ring.hpp"

namespace cudaring::command {

/// Reads one model's results for a recording. It follows the model across restarts, and never
/// throws, so that no model can make the video fail.
class RegionReader {
 public:
  RegionReader(std::string address, Timeout rewind);

  /// Adds the results that have arrived to `waiting`, without blocking.
  void catch_up();

  /// Whether the model is running, and may yet give a result up to that capture time.
  [[nodiscard]] bool may_still_send(int64_t capture_time_ns) const;

  [[nodiscard]] const std::string& address() const { return address_; }

  /// Why the ring cannot be read. Empty if it can, or if nothing is there.
  [[nodiscard]] const std::string& error() const { return error_; }

  std::deque<RegionResult> waiting;  ///< In the order of their arrival.

 private:
  const std::string address_;
  std::optional<PacketConsumer> consumer_;  // Empty after an error.
  const int64_t created_ns_ = now_ns();
  int64_t newest_ns_ = no_time;  // The latest capture time so far.
  int64_t disorder_ns_ = 0;      // The furthest that a result has been behind that.
  std::string error_;
};

}  // namespace cudaring::command
