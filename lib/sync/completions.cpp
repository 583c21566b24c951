#include "sync/completions.hpp"

#include <algorithm>

#include "os/thread.hpp"

namespace cudaring::sync {
namespace {

using namespace std::chrono_literals;

// Events are polled, since waiting for one would hold up those that end before it.
constexpr auto first_pause = 100us;
constexpr auto longest_pause = 1000us;

bool has_ended(const cuda::OwnedEvent& event) noexcept {
  const CUresult result = cuda::invoke(cuda::load_driver().cuEventQuery, event.get());
  if (result == CUDA_ERROR_NOT_READY) return false;
  cuda::check_teardown(result, "cuEventQuery");
  return true;
}

}  // namespace

Completions::~Completions() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  os::finish_thread(thread_);
}

void Completions::after(std::span<const Stream> streams, Action action) noexcept {
  auto events = mark_busy(streams);
  never_throw([&] { events.empty() ? action() : enqueue({std::move(events), std::move(action)}); });
}

void Completions::later(Stream stream, Action action) noexcept {
  never_throw([&] { enqueue({mark_busy({&stream, 1}), std::move(action)}); });
}

std::vector<cuda::OwnedEvent> Completions::mark_busy(std::span<const Stream> streams) noexcept {
  std::vector<cuda::OwnedEvent> events;
  const cuda::Scope scope(context_);
  for (Stream stream : streams) {
    const CUresult state = cuda::invoke(cuda::load_driver().cuStreamQuery, stream);
    if (state != CUDA_ERROR_NOT_READY) {
      cuda::check_teardown(state, "cuStreamQuery");
      continue;
    }
    try {
      std::unique_lock lock(mutex_);
      if (spare_events_.empty()) spare_events_.push_back(cuda::make_event(context_));
      events.push_back(std::move(spare_events_.back()));
      spare_events_.pop_back();
      lock.unlock();
      CUDA_CALL(cuEventRecord, events.back().get(), stream);
    } catch (const std::exception& error) {
      log_unreported(error.what());
      CUDA_TEARDOWN(cuStreamSynchronize, stream);  // Slow, but never too early.
    }
  }
  return events;
}

void Completions::enqueue(Pending pending) {
  const std::scoped_lock lock(mutex_);
  pending_.push_back(std::move(pending));
  if (!thread_.joinable()) thread_ = os::start_thread("cudaring-gpu", [this] { run(); });
  if (pending_.size() == 1) changed_.notify_one();
}

void Completions::poll() noexcept {
  std::list<Pending> due;
  never_throw([&] {
    const std::scoped_lock lock(mutex_);
    if (pending_.empty()) return;
    const cuda::Scope scope(context_);
    for (auto next = pending_.begin(); next != pending_.end();) {
      const auto item = next++;
      if (!std::ranges::all_of(item->events, has_ended)) continue;
      std::ranges::move(item->events, std::back_inserter(spare_events_));
      due.splice(due.end(), pending_, item);
    }
  });
  for (const Pending& item : due) never_throw(item.action);
}

void Completions::run() {
  cuda::stay_out_of_captures();
  auto pause = first_pause;
  while (true) {
    {
      std::unique_lock lock(mutex_);
      if (pending_.empty()) pause = first_pause;
      changed_.wait(lock, [&] { return stopping_ || !pending_.empty(); });
      if (pending_.empty()) return;
    }
    std::this_thread::sleep_for(pause);
    pause = std::min(pause * 2, longest_pause);
    poll();
  }
}

}  // namespace cudaring::sync
