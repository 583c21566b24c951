#include "cudaring/batcher.hpp"

#include <algorithm>
#include <cmath>
#include <deque>

#include "base/fail.hpp"
#include "base/scope_exit.hpp"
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
  if (options.delivery != Delivery::latest && options.delivery != Delivery::lossless)
    fail(ErrorCode::invalid_argument, "A Batcher's delivery is latest or lossless");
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
      pollfd readable{group_->sources.fd(), POLLIN, 0};
      os::wait({&readable, 1}, deadline);
    }
  }

  [[nodiscard]] int fd() {
    if (!is_polled_.exchange(true)) wake_reader();
    return group_->sources.fd();
  }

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
    if (kernel_has_frames()) converter_->completions()->drain();
    rings_.clear();
    converter_.reset();
  }

  std::vector<RingStats> stats() {
    const Lock lock(mutex_);
    if (closed_) return {};
    const int64_t now = now_ns();
    // Poll first. Otherwise a ring looks stalled whenever the application has not called next().
    notice_wakeups();
    take_frames(now, options_.max_batch);
    review(now);
    wake_reader();  // This may have taken what next() waits for.
    std::vector<RingStats> result;
    for (const auto& ring : rings_.all()) {
      if (!ring->is_passed_over()) result.push_back(ring->stats(now));
    }
    return result;
  }

  const os::ForkWitness fork;

 private:
  /// How many of a ring's ready frames go into a batch.
  struct Share {
    FollowedRing* ring;
    size_t rows;
  };

  [[nodiscard]] bool is_lossless() const { return options_.delivery == Delivery::lossless; }
  void wake_reader() const { timer_.start(Timeout(0)); }

  /// Makes a batch if one is due. Otherwise it sets the timer, and gives Status::timeout.
  Status try_next(Batch& batch, const std::optional<OutTensor>& out) {
    const Lock lock(mutex_);
    if (interrupted_ || closed_) return Status::interrupted;
    if (out) check_out(*out);
    const size_t most_rows = std::min<size_t>(options_.max_batch, out ? out->rows : SIZE_MAX);

    const int64_t now = now_ns();
    // While every ring has a frame for each batch, no doorbell is armed and no system call is made.
    const bool none_is_armed = std::ranges::none_of(rings_.all(), &FollowedRing::needs_waking);
    if (none_is_armed) {
      for (const auto& ring : rings_.all()) ring->notice({});
    } else {
      notice_wakeups();
    }
    take_frames(now, most_rows);
    if (now >= next_review_ns_) review(now);
    int64_t due_ns = batch_due_ns(now, most_rows);
    if (due_ns > now) {
      if (none_is_armed) notice_wakeups();
      take_frames(now, most_rows);  // This usually finds none, and so arms the doorbells.
      due_ns = batch_due_ns(now, most_rows);
    }
    if (due_ns > now) {
      timer_.start(Timeout(std::min({due_ns, next_review_ns_, next_poll_ns(now)}) - now));
      return Status::timeout;
    }

    // The doorbells may not be armed now, so an event loop has to be told to call again.
    const ScopeExit keep_readable([&] {
      if (is_polled_) never_throw([&] { wake_reader(); });
    });
    if (is_lossless()) {
      for (const auto& ring : rings_.all()) ring->throw_failure();
      if (count_ready() == 0) return Status::ended;
    }
    batch = make_batch(most_rows, out);
    if (options_.max_fps > 0 && !is_lossless())
      earliest_ns_ = now + std::llround(std::min(1e9 / options_.max_fps, double(longest_ns)));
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

  void notice_wakeups() REQUIRES(mutex_) {
    group_->sources.list_readable(rings_.all().size() + 2, readable_);
    if (std::ranges::binary_search(readable_, wakeup_tag)) group_->wakeup.clear();
    for (const auto& ring : rings_.all()) ring->notice(readable_);
  }

  /// Takes each ring's newest frame. When lossless, it takes one from each in turn until there are
  /// enough for a batch, so that no ring gets ahead or holds more slots than it has to.
  void take_frames(int64_t now, size_t most_rows) REQUIRES(mutex_) {
    if (!is_lossless()) return poll_rings(now);
    for (size_t before = SIZE_MAX, ready = count_ready(); ready != before && ready < most_rows;) {
      poll_rings(now);
      before = std::exchange(ready, count_ready());
    }
  }

  void poll_rings(int64_t now) REQUIRES(mutex_) {
    const FollowedRing::Judge judge = [this](const Frame& frame, bool has_known_format) {
      mutex_.assume_held();
      return why_unusable(frame, has_known_format);
    };
    for (const auto& ring : rings_.all()) {
      // One ring's error does not fail the Batcher, unless this process's CUDA context has failed.
      if (!ring->poll(judge, now) && converter_) converter_->check_context();
    }
  }

  /// The first frame decides the device, unless the options have.
  std::string why_unusable(const Frame& frame, bool has_known_format) REQUIRES(mutex_) {
    if (rings_.is_own_output(frame))
      return "has results made from these batches, which a Batcher does not take back in";
    if (has_known_format) return {};
    if (!converter_) {
      const bool has_gpu = frame.memory() == Memory::cuda || !survey_gpus().gpus.empty();
      if (const std::string warning = has_gpu ? "" : gpu_fallback_warning(); !warning.empty())
        log_unreported(warning.c_str());
      converter_ = converter_on(has_gpu ? std::max(frame.device(), 0) : -1);
    }
    return converter_->why_unusable(frame);
  }

  [[nodiscard]] bool kernel_has_frames() const REQUIRES(mutex_) {
    return converter_ && converter_->has_frames();
  }

  void review(int64_t now) REQUIRES(mutex_) {
    next_review_ns_ = now + review_period.count();
    rings_.rescan(now, events_);
    group_->is_small = rings_.all().size() <= link::WaitGroup::most_in_small_group;
    for (const auto& ring : rings_.all()) {
      if (auto event = ring->review(now, kernel_has_frames())) events_.push_back(std::move(*event));
    }
  }

  [[nodiscard]] size_t count_ready() const REQUIRES(mutex_) {
    size_t count = 0;
    for (const auto& ring : rings_.all()) count += ring->ready().size();
    return count;
  }

  [[nodiscard]] int64_t next_poll_ns(int64_t now) const REQUIRES(mutex_) {
    int64_t soonest = INT64_MAX;
    for (const auto& ring : rings_.all()) soonest = std::min(soonest, ring->next_poll_ns(now));
    return soonest;
  }

  /// Whether a lossless Batcher has a batch, an error or the end to return.
  [[nodiscard]] bool has_lossless_result(size_t most_rows) const REQUIRES(mutex_) {
    const auto& rings = rings_.all();
    const size_t ready = count_ready();
    if (ready >= most_rows || std::ranges::any_of(rings, &FollowedRing::has_new_failure))
      return true;
    if (ready == 0) return std::ranges::all_of(rings, &FollowedRing::is_done);
    return std::ranges::none_of(rings, [in_kernel = kernel_has_frames()](const auto& ring) {
      return ring->can_add_frame(in_kernel);
    });
  }

  /// When the ready frames must be batched, even if no more arrive. INT64_MAX if none is ready.
  [[nodiscard]] int64_t batch_due_ns(int64_t now, size_t most_rows) const REQUIRES(mutex_) {
    if (is_lossless()) return has_lossless_result(most_rows) ? now : INT64_MAX;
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

  /// The rings' shares of the next batch, in order. If there are too many frames, the rows are
  /// dealt out round-robin.
  [[nodiscard]] std::vector<Share> share_out(size_t most_rows) REQUIRES(mutex_) {
    std::vector<Share> shares;
    shares.reserve(rings_.all().size());
    const bool all_fit = count_ready() <= most_rows;
    for (const auto& ring : rings_.all()) {
      if (ring->has_frame()) shares.push_back({ring.get(), all_fit ? ring->ready().size() : 0});
    }
    if (all_fit) return shares;

    std::deque<Share*> queue;
    for (Share& share : shares) queue.push_back(&share);
    std::ranges::stable_sort(queue, {}, [](const Share* share) { return share->ring->last_turn; });
    for (size_t row = 0; row < most_rows; ++row, queue.pop_front()) {
      Share& share = *queue.front();
      share.ring->last_turn = ++turns_;
      if (++share.rows < share.ring->ready().size()) queue.push_back(&share);
    }
    return shares;
  }

  /// The rings keep their frames until the kernel is launched, so that an error loses none.
  Batch make_batch(size_t most_rows, const std::optional<OutTensor>& out) REQUIRES(mutex_) {
    const std::vector<Share> shares = share_out(most_rows);
    const size_t length = std::min(most_rows, count_ready());
    const auto owners = std::make_shared<std::vector<std::shared_ptr<Frame>>>();
    std::vector<Frame*> frames;
    std::vector<preprocess::Row> whole_rows;
    owners->reserve(length);
    frames.reserve(length);
    whole_rows.reserve(length);
    for (const auto& [ring, rows] : shares) {
      for (const auto& frame : ring->ready().first(rows)) {
        frames.push_back(owners->emplace_back(frame).get());
        whole_rows.push_back(ring->row_of(*frame, options_.tensor));
      }
    }
    const size_t connected = std::ranges::count_if(rings_.all(), &FollowedRing::is_connected);
    std::unique_ptr<Batch::Impl> batch =
        converter_->convert({.frames = frames,
                             .options = options_.tensor,
                             .out = out,
                             .capacity = is_lossless() ? most_rows : std::min(most_rows, connected),
                             .finished_frames = owners,
                             .whole_rows = whole_rows});

    for (Frame* const frame : frames) rings_.mark_as_batched(*frame);
    batch->frames = *owners;
    batch->addresses.reserve(length);
    for (const auto& [ring, rows] : shares) {
      batch->addresses.insert(batch->addresses.end(), rows, ring->address());
      ring->deliver(rows);
    }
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
  const std::shared_ptr<link::WaitGroup> group_ = std::make_shared<link::WaitGroup>();
  const os::Timer timer_;
  std::atomic<bool> is_polled_ = false;  // Whether the application has asked for fd().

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
