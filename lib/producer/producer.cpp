#include "cudaring/producer.hpp"

#include "base/fail.hpp"
#include "base/probe.hpp"
#include "producer/control_thread.hpp"
#include "producer/publisher.hpp"
#include "ring/messages.hpp"

namespace cudaring {

struct Producer::Impl {
  explicit Impl(ProducerOptions options)
      : state(std::make_shared<producer::ProducerState>(std::move(options))),
        publisher(*state),
        server(producer::ControlThread::start(state)) {}

  /// Itself, unless this is a forked child.
  Impl& original() {
    state->fork.check_original("A producer");
    return *this;
  }

  void set_interrupted(bool interrupted) const {
    if (state->fork.is_copy()) return;
    const std::scoped_lock lock(state->mutex);
    state->interrupted = interrupted;
    state->notify_waiters();
  }

  /// With `clean`, consumers see an end. Otherwise they see a loss, with the `reason` if there is
  /// one.
  void stop(bool clean, std::string_view reason = {}) {
    if (state->fork.is_copy()) return;
    if (stopping.exchange(true)) return server->join();
    server->stop();
    std::unique_lock lock(state->mutex);
    if (state->stopped) {
      clean = false;
    } else {
      state->stopped.emplace(ErrorCode::closed,
                             fmt::format("The producer at {} is closed", state->options.address));
    }
    state->notify_waiters();
    lock.unlock();
    publisher.wait_until_unused();

    bool written = !state->signaller;
    if (clean && !written) {
      never_throw([&] {
        state->signaller->drain();
        written = true;
      });
    }

    lock.lock();
    if (clean && written) {
      state->flush_backlogs();
      state->entries.mark_ended({});
    } else if (!reason.empty()) {
      const auto message =
          ring::encode(ring::Failure{std::string(reason.substr(0, ring::max_reason_bytes))});
      for (const auto& peer : state->peers) (void)peer->socket.send(message);
    }
    probe::step("producer.closing");
    producer::Peers peers = std::exchange(state->peers, {});
    producer::SlotRecords slots = state->pool.remove_all();
    lock.unlock();
    peers.clear();  // The hang-up is what wakes them.
    state->dispose(std::move(slots));
  }

  std::shared_ptr<producer::ProducerState> state;
  producer::Publisher publisher;
  std::shared_ptr<producer::ControlThread> server;
  std::atomic<bool> stopping = false;
};

Producer::Producer(ProducerOptions options) : impl_(std::make_unique<Impl>(std::move(options))) {}

Producer::~Producer() {
  impl_->state->fork.is_copy() ? os::abandon(impl_) : close();
}

Memory Producer::memory() const {
  return impl_->state->memory();
}

int Producer::device() const {
  return impl_->state->device;
}

Stream Producer::stream() const {
  return impl_->state->signaller ? impl_->state->signaller->stream() : nullptr;
}

std::optional<Slot> Producer::acquire(const Layout& layout, Stream stream) {
  return impl_->original().publisher.acquire(layout, stream, producer::Publisher::Use::lend);
}

Status Producer::publish(const Slot& slot, const FrameInfo& info, Stream stream, Timeout timeout) {
  return impl_->original().publisher.publish(Slot::Impl::of(slot), info, stream, Deadline(timeout));
}

Status Producer::publish_copy(const Layout& layout, const CopySource& source, const FrameInfo& info,
                              Timeout timeout) {
  return impl_->original().publisher.publish_copy(layout, source, info, Deadline(timeout));
}

void Producer::synchronize() {
  if (const auto& signaller = impl_->original().state->signaller) signaller->drain();
}

void Producer::skip() {
  impl_->original().publisher.skip();
}

Status Producer::wait_for_consumers(uint32_t count, Timeout timeout) {
  check_limit("the number of consumers to wait for", count, limits::consumers, "consumers");
  producer::ProducerState& state = *impl_->original().state;
  const Deadline deadline(timeout);
  std::unique_lock lock(state.mutex);
  while (state.num_consumers() < count) {
    if (state.interrupted || state.stopped) return Status::interrupted;
    if (deadline.passed()) return Status::timeout;
    state.changed.wait_for(lock, std::min<Timeout>(deadline.remaining(), std::chrono::hours(24)));
  }
  return Status::ok;
}

Status Producer::finish(Timeout timeout, Bytes stream_data) {
  return impl_->original().publisher.finish(stream_data, Deadline(timeout));
}

void Producer::interrupt() {
  impl_->set_interrupted(true);
}

void Producer::resume() {
  impl_->set_interrupted(false);
}

void Producer::close() noexcept {
  never_throw([&] { impl_->stop(true); });
}

void Producer::abort() noexcept {
  abort({});
}

void Producer::abort(std::string_view reason) noexcept {
  never_throw([&] { impl_->stop(false, reason); });
}

uint32_t Producer::num_consumers() const {
  const std::scoped_lock lock(impl_->original().state->mutex);
  return impl_->state->num_consumers();
}

ProducerStats Producer::stats() const {
  const std::scoped_lock lock(impl_->original().state->mutex);
  return ring::released_part(impl_->state->stats());
}

Fields Producer::all_stats() const {
  const std::scoped_lock lock(impl_->original().state->mutex);
  return ring::all_fields(impl_->state->stats());
}

}  // namespace cudaring
