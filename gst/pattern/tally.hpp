#pragma once

#include <gst/gst.h>

#include <cstdint>
#include <map>
#include <string>

namespace cudaring::gst {

/// What the test sink has seen. Its size does not grow with the length of the run.
class Tally {
 public:
  enum class Verdict : uint8_t { whole, torn, unfinished };

  /// `latency_ns` is negative where it is not known.
  void count(uint64_t number, Verdict verdict, int64_t latency_ns, int64_t now_ns);

  [[nodiscard]] GstStructure* to_structure() const;
  [[nodiscard]] std::string summary() const;

 private:
  [[nodiscard]] double rate() const;
  [[nodiscard]] int64_t mean_ns() const;
  [[nodiscard]] int64_t percentile_ns(double fraction) const;

  uint64_t frames_ = 0;
  uint64_t skipped_ = 0;
  uint64_t torn_ = 0;
  uint64_t unfinished_ = 0;
  uint64_t last_number_ = 0;
  int64_t first_ns_ = 0;
  int64_t last_ns_ = 0;

  std::map<int64_t, uint64_t> latencies_;  // A histogram, with buckets under 1% wide.
  uint64_t timed_ = 0;
  double total_latency_ns_ = 0;
  int64_t max_latency_ns_ = 0;
};

}  // namespace cudaring::gst
