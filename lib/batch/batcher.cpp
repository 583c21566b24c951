#include "cudaring/batcher.hpp"

#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "batch/converter.hpp"
#include "batch/ring_set.hpp"
#include "batch/rows.hpp"
#include "cudaring/gpu.hpp"

namespace cudaring {
namespace {

using batch::FollowedRing;

/// How often the folder is rescanned, and each ring's state is updated.
constexpr Timeout review_period = std::chrono::milliseconds(200);

/// With times below this, no sum of two overflows.
constexpr int64_t longest_ns = INT64_MAX / 4;

/// The epoll tags of the wakeup and the timer. The rings' tags count from 1.
constexpr uint32_t wakeup_tag = 0;
constexpr uint32_t timer_tag = UINT32_MAX;

BatcherOptions checked(BatcherOptions options) {
  batch::check(options.tensor);
  check_limit("max_batch", options.max_batch, limits::batch_rows, "rows");
  if (options.max_batch == 0) fail(ErrorCode::invalid_argument, "max_batch has to be at least 1");
  if (options.wait.count() < 0) fail(ErrorCode::invalid_argument, "wait is negative");
  if (std::isnan(options.max_fps) || options.max_fps < 0) {
    fail(ErrorCode::invalid_argument, "max_fps is {}, and cannot be negative", options.max_fps);
  }
  options.wait = std::min(options.wait, Timeout(longest_ns));
  return options;
}

std::shared_ptr<batch::Converter> converter_on(int device) {
  return std::make_shared<batch::Converter>(device < 0 ? Context{} : cuda::primary_context(device));
}

}  // namespace

/// A Batcher has no thread of its own. All work is done in next(), which sleeps on one epoll set:
/// the rings' descriptors, and a timer for the earliest deadline.
struct Batcher::Impl {
  explicit Impl(BatcherOptions options)
      : options_(checked(std::move(options))),
        converter_(options_.device ? converter_on(*options_.device) : nullptr),
        rings_(options_, group_, now_ns()) {
    group_->sources.add(group_->wakeup.fd(), wakeup_tag);
    group_->sources.add(timer_.fd(), timer_tag);
    const Lock lock(mutex_);
    rings_.rescan(now_ns(), events_);
    timer_.start(review_period);
  }

  /// Returns *this. Throws in a forked child.
  Impl& original() {
    fork.check_original("A Batcher");
    return *this;
  }

  Status next(Batch& batch, Deadline deadline, const std::optional<OutTensor>& out) {
    if (!reading_.lock_by(deadline)) return Status::timeout;
    const Lock lock(reading_, std::adopt_lock);
    while (true) {
      const Status status = try_next(batch, out);
      report_events();
      if (status != Status::timeout || deadline.passed()) return status;
      pollfd readable{fd(), POLLIN, 0};
      os::wait({&readable, 1}, deadline);
    }
  }

  [[nodiscard]] int fd() const { return group_->sources.fd(); }

  void set_interrupted(bool interrupted) {
    const Lock lock(mutex_);
    interrupted_ = interrupted;
    wake_reader();
  }

  void close() {
    const Lock lock(mutex_);
    closed_ = true;
    wake_reader();
    // The application may be about to exit, so wait for the kernels that still read frames.
    if (converter_ && converter_->has_frames()) converter_->completions()->drain();
    rings_.clear();
    converter_.reset();
  }

  std::vector<RingStats> stats() {
    const Lock lock(mutex_);
    if (closed_) return {};
    const int64_t now = now_ns();
    // Poll first. Otherwise a ring looks stalled whenever the application has not called next().
    poll_rings(now);
    review(now);
    if (!events_.empty() || count_ready() > 0 || next_poll_ns(now) != INT64_MAX) wake_reader();
    std::vector<RingStats> result;
    for (const auto& ring : rings_.all()) {
      if (!ring->is_passed_over()) result.push_back(ring->stats(now));
    }
    return result;
  }

  const os::ForkWitness fork;

 private:
  void wake_reader() const { timer_.start(Timeout(0)); }

  /// Makes a batch if one is due. Otherwise it sets the timer, and gives Status::timeout.
  Status try_next(Batch& batch, const std::optional<OutTensor>& out) {
    const Lock lock(mutex_);
    if (interrupted_ || closed_) return Status::interrupted;
    if (out) check_out(*out);
    const size_t most_rows = std::min<size_t>(options_.max_batch, out ? out->rows : SIZE_MAX);

    const int64_t now = now_ns();
    poll_rings(now);
    if (now >= next_review_ns_) review(now);
    const int64_t due_ns = batch_due_ns(now, most_rows);
    if (due_ns > now) {
      timer_.start(Timeout(std::min({due_ns, next_review_ns_, next_poll_ns(now)}) - now));
      return Status::timeout;
    }

    batch = make_batch(most_rows, out);
    if (options_.max_fps > 0)
      earliest_ns_ = now + std::llround(std::min(1e9 / options_.max_fps, double(longest_ns)));
    // A frame that is already taken makes no descriptor readable, so wake the reader explicitly.
    if (count_ready() > 0 || next_poll_ns(now) != INT64_MAX) wake_reader();
    return Status::ok;
  }

  void check_out(const OutTensor& out) REQUIRES(mutex_) {
    batch::check(out, options_.tensor, 1);
    if (!converter_) converter_ = converter_on(out.device);
    if (converter_->device() != std::max(out.device, -1)) {
      fail(ErrorCode::invalid_argument,
           "`out` is on device {}, and this Batcher's batches on {}, where -1 is the host",
           out.device, converter_->device());
    }
  }

  void poll_rings(int64_t now) REQUIRES(mutex_) {
    const FollowedRing::Judge judge = [this](const Frame& frame) -> std::string {
      mutex_.assume_held();
      if (rings_.is_own_output(frame))
        return "has results made from these batches, which a Batcher does not take back in";
      if (!converter_) {
        const bool has_gpu = frame.memory() == Memory::cuda || !survey_gpus().gpus.empty();
        if (const std::string warning = has_gpu ? "" : gpu_fallback_warning(); !warning.empty())
          log_unreported(warning.c_str());
        converter_ = converter_on(has_gpu ? std::max(frame.device(), 0) : -1);
      }
      return converter_->why_unusable(frame);
    };
    group_->sources.list_readable(rings_.all().size() + 2, readable_);
    if (std::ranges::binary_search(readable_, wakeup_tag)) group_->wakeup.clear();
    for (const auto& ring : rings_.all()) {
      // One ring's error does not fail the Batcher, unless this process's CUDA context has failed.
      if (!ring->poll(readable_, judge, now) && converter_) converter_->check_context();
    }
  }

  void review(int64_t now) REQUIRES(mutex_) {
    next_review_ns_ = now + review_period.count();
    rings_.rescan(now, events_);
    for (const auto& ring : rings_.all()) {
      if (auto event = ring->review(now, converter_ && converter_->has_frames()))
        events_.push_back(std::move(*event));
    }
  }

  [[nodiscard]] size_t count_ready() const REQUIRES(mutex_) {
    return std::ranges::count_if(rings_.all(), &FollowedRing::has_frame);
  }

  [[nodiscard]] int64_t next_poll_ns(int64_t now) const REQUIRES(mutex_) {
    int64_t soonest = INT64_MAX;
    for (const auto& ring : rings_.all()) soonest = std::min(soonest, ring->next_poll_ns(now));
    return soonest;
  }

  /// When the ready frames must be batched, even if no more arrive. INT64_MAX if none is ready.
  [[nodiscard]] int64_t batch_due_ns(int64_t now, size_t most_rows) const REQUIRES(mutex_) {
    int64_t first_ns = INT64_MAX;
    bool more_are_expected = false;
    for (const auto& ring : rings_.all()) {
      if (ring->has_frame()) {
        first_ns = std::min(first_ns, ring->waiting_since_ns());
      } else if (ring->is_expected(now)) {
        more_are_expected = true;
      }
    }
    if (first_ns == INT64_MAX) return first_ns;
    const bool waits = more_are_expected && count_ready() < most_rows;
    return std::max(waits ? first_ns + options_.wait.count() : now, earliest_ns_);
  }

  /// The rings that have a frame, in order. If there are too many, they are chosen round-robin.
  [[nodiscard]] std::vector<FollowedRing*> choose_rings(size_t most_rows) REQUIRES(mutex_) {
    std::vector<FollowedRing*> chosen;
    for (const auto& ring : rings_.all()) {
      if (ring->has_frame()) chosen.push_back(ring.get());
    }
    if (chosen.size() <= most_rows) return chosen;

    std::vector<FollowedRing*> queue = chosen;
    std::ranges::stable_sort(queue, {}, &FollowedRing::last_turn);
    const uint64_t earlier_turns = turns_;
    for (FollowedRing* const ring : std::span(queue).first(most_rows)) ring->last_turn = ++turns_;
    std::erase_if(chosen,
                  [&](const FollowedRing* ring) { return ring->last_turn <= earlier_turns; });
    return chosen;
  }

  Batch make_batch(size_t most_rows, const std::optional<OutTensor>& out) REQUIRES(mutex_) {
    const std::vector<FollowedRing*> chosen = choose_rings(most_rows);
    const auto owners = std::make_shared<std::vector<std::shared_ptr<Frame>>>();
    std::vector<Frame*> frames;
    std::vector<std::string> addresses;
    for (FollowedRing* const ring : chosen) {
      frames.push_back(owners->emplace_back(ring->take()).get());
      rings_.mark_as_batched(*frames.back());
      addresses.push_back(ring->address());
    }
    const size_t connected = std::ranges::count_if(rings_.all(), &FollowedRing::is_connected);
    std::unique_ptr<Batch::Impl> batch =
        converter_->convert({.frames = frames,
                             .options = options_.tensor,
                             .out = out,
                             .capacity = std::min(most_rows, connected),
                             .finished_frames = owners});
    batch->frames = *owners;
    batch->addresses = std::move(addresses);
    return Batch(std::move(batch));
  }

  void report_events() {
    Lock lock(mutex_);
    const std::vector<BatcherEvent> events = std::exchange(events_, {});
    lock.unlock();
    for (const BatcherEvent& event : events) {
      if (options_.on_event) never_throw([&] { options_.on_event(event); });
    }
  }

  const BatcherOptions options_;
  const std::shared_ptr<const link::WaitGroup> group_ = std::make_shared<link::WaitGroup>();
  const os::Timer timer_;

  TimedMutex reading_;  // Held throughout next(). Taken before `mutex_`, which no sleep holds.
  Mutex mutex_;
  /// Null until the device is known.
  std::shared_ptr<batch::Converter> converter_ GUARDED_BY(mutex_);
  batch::RingSet rings_ GUARDED_BY(mutex_);
  std::vector<uint32_t> readable_ GUARDED_BY(mutex_);
  std::vector<BatcherEvent> events_ GUARDED_BY(mutex_);
  int64_t next_review_ns_ GUARDED_BY(mutex_) = 0;
  int64_t earliest_ns_ GUARDED_BY(mutex_) = 0;  // For the next batch, by `max_fps`.
  uint64_t turns_ GUARDED_BY(mutex_) = 0;
  bool interrupted_ GUARDED_BY(mutex_) = false;
  bool closed_ GUARDED_BY(mutex_) = false;
};

Batcher::Batcher(BatcherOptions options) : impl_(std::make_unique<Impl>(std::move(options))) {}

Batcher::~Batcher() {
  impl_->fork.is_copy() ? os::abandon(impl_) : close();
}

Status Batcher::next(Batch& batch, Timeout timeout, const std::optional<OutTensor>& out) {
  Impl& impl = impl_->original();
  batch.release();
  return impl.next(batch, Deadline(timeout), out);
}

int Batcher::fd() {
  return impl_->original().fd();
}

void Batcher::interrupt() {
  if (!impl_->fork.is_copy()) impl_->set_interrupted(true);
}

void Batcher::resume() {
  if (!impl_->fork.is_copy()) impl_->set_interrupted(false);
}

void Batcher::close() noexcept {
  if (!impl_->fork.is_copy()) never_throw([&] { impl_->close(); });
}

std::vector<Fields> Batcher::stats() {
  std::vector<Fields> all;
  for (const RingStats& ring : ring_stats()) all.push_back(to_fields(ring));
  return all;
}

std::vector<RingStats> Batcher::ring_stats() {
  return impl_->original().stats();
}

}  // namespace cudaring
