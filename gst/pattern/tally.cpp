#include "gst/pattern/tally.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

namespace cudaring::gst {

void Tally::count(uint64_t number, Verdict verdict, int64_t latency_ns, int64_t now_ns) {
  // A lower frame number means a new producer, and does not count as a skip.
  if (frames_ > 0 && number > last_number_) skipped_ += number - last_number_ - 1;
  last_number_ = number;
  if (frames_++ == 0) first_ns_ = now_ns;
  last_ns_ = now_ns;
  torn_ += verdict == Verdict::torn ? 1 : 0;
  unfinished_ += verdict == Verdict::unfinished ? 1 : 0;

  if (latency_ns < 0) return;
  const int cut =
      std::max(static_cast<int>(std::bit_width(static_cast<uint64_t>(latency_ns))) - 8, 0);
  ++latencies_[latency_ns >> cut << cut];
  ++timed_;
  total_latency_ns_ += static_cast<double>(latency_ns);
  max_latency_ns_ = std::max(max_latency_ns_, latency_ns);
}

double Tally::rate() const {
  return last_ns_ > first_ns_ ? 1e9 * double(frames_ - 1) / double(last_ns_ - first_ns_) : 0;
}

int64_t Tally::mean_ns() const {
  return timed_ > 0 ? static_cast<int64_t>(total_latency_ns_ / double(timed_)) : 0;
}

int64_t Tally::percentile_ns(double fraction) const {
  uint64_t seen = 0;
  for (const auto& [latency_ns, count] : latencies_) {
    seen += count;
    if (double(seen) >= fraction * double(timed_)) return latency_ns;
  }
  return 0;
}

GstStructure* Tally::to_structure() const {
  return gst_structure_new(
      "cudaring-test-stats", "frames", G_TYPE_UINT64, frames_, "rate", G_TYPE_DOUBLE, rate(),
      "skipped", G_TYPE_UINT64, skipped_, "torn", G_TYPE_UINT64, torn_, "unfinished", G_TYPE_UINT64,
      unfinished_, "latency_mean_ns", G_TYPE_INT64, mean_ns(), "latency_p50_ns", G_TYPE_INT64,
      percentile_ns(0.5), "latency_p95_ns", G_TYPE_INT64, percentile_ns(0.95), "latency_p99_ns",
      G_TYPE_INT64, percentile_ns(0.99), "latency_max_ns", G_TYPE_INT64, max_latency_ns_, nullptr);
}

std::string Tally::summary() const {
  return fmt::format(
      "frames {}, rate {:.1f}/s, skipped {}, torn {}, unfinished {}, "
      "latency in us: mean {}, p50 {}, p95 {}, p99 {}, max {}",
      frames_, rate(), skipped_, torn_, unfinished_, mean_ns() / 1000, percentile_ns(0.5) / 1000,
      percentile_ns(0.95) / 1000, percentile_ns(0.99) / 1000, max_latency_ns_ / 1000);
}

}  // namespace cudaring::gst
