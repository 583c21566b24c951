#include "cudaring/producer.hpp"

#include "base/fail.hpp"
#include "base/probe.hpp"
#include "producer/publisher.hpp"
#include "producer/server.hpp"
#include "ring/messages.hpp"

namespace cudaring {

struct Producer::Impl {
  explicit Impl(ProducerOptions options)
      : hub(std::make_shared<producer::Hub>(std::move(options))),
        publisher(*hub),
        server(producer::Server::start(hub)) {}

  /// Itself, unless this is a forked child.
  Impl& original() {
    hub->fork.check_original("A producer");
    return *this;
  }

  void set_interrupted(bool interrupted) const {
    if (hub->fork.is_copy()) return;
    const std::scoped_lock lock(hub->mutex);
    hub->interrupted = interrupted;
    hub->notify_waiters();
  }

  /// With `clean`, consumers see an end. Otherwise they see a loss, with the `reason` if there is
  /// one.
  void stop(bool clean, std::string_view reason = {}) {
    if (hub->fork.is_copy()) return;
    if (stopping.exchange(true)) return server->join();
    server->stop();
    std::unique_lock lock(hub->mutex);
    if (hub->stopped) {
      clean = false;
    } else {
      hub->stopped.emplace(ErrorCode::closed,
                           concat("The producer at ", hub->options.address, " is closed"));
    }
    hub->notify_waiters();
    lock.unlock();
    publisher.wait_until_unused();

    bool written = !hub->signaller;
    if (clean && !written) {
      never_throw([&] {
        hub->signaller->drain();
        written = true;
      });
    }

    lock.lock();
    if (clean && written) {
      hub->flush_backlogs();
      hub->entries.mark_ended({});
    } else if (!reason.empty()) {
      const auto message =
          ring::encode(ring::Failure{std::string(reason.substr(0, ring::max_reason_bytes))});
      for (const auto& peer : hub->peers) (void)peer->socket.send(message);
    }
    probe::step("producer.closing");
    producer::Peers peers = std::exchange(hub->peers, {});
    producer::SlotRecords slots = hub->pool.remove_all();
    lock.unlock();
    peers.clear();  // The hang-up is what wakes them.
    hub->dispose(std::move(slots));
  }

  std::shared_ptr<producer::Hub> hub;
  producer::Publisher publisher;
  std::shared_ptr<producer::Server> server;
  std::atomic<bool> stopping = false;
};

Producer::Producer(ProducerOptions options) : impl_(std::make_unique<Impl>(std::move(options))) {}

Producer::~Producer() {
  impl_->hub->fork.is_copy() ? os::abandon(impl_) : close();
}

Memory Producer::memory() const {
  return impl_->hub->memory();
}

int Producer::device() const {
  return impl_->hub->device;
}

Stream Producer::stream() const {
  return impl_->hub->signaller ? impl_->hub->signaller->stream() : nullptr;
}

std::optional<Slot> Producer::acquire(const Layout& layout, Stream stream) {
  return impl_->original().publisher.acquire(layout, stream, producer::Publisher::Use::lend);
}

Status Producer::publish(const Slot& slot, const FrameInfo& info, Stream stream,
                                      Timeout timeout) {
  return impl_->original().publisher.publish(Slot::Impl::of(slot), info, stream, Deadline(timeout));
}

Status Producer::publish_copy(const Layout& layout, const CopySource& source, const FrameInfo& info,
                              Timeout timeout) {
  return impl_->original().publisher.publish_copy(layout, source, info, Deadline(timeout));
}

void Producer::synchronize() {
  if (const auto& signaller = impl_->original().hub->signaller) signaller->drain();
}

void Producer::skip() {
  impl_->original().publisher.skip();
}

Status Producer::wait_for_consumers(uint32_t count, Timeout timeout) {
  check_limit("the number of consumers to wait for", count, limits::consumers, "consumers");
  producer::Hub& hub = *impl_->original().hub;
  const Deadline deadline(timeout);
  std::unique_lock lock(hub.mutex);
  while (hub.num_consumers() < count) {
    if (hub.interrupted || hub.stopped) return Status::interrupted;
    if (deadline.passed()) return Status::timeout;
    hub.changed.wait_for(lock, std::min<Timeout>(deadline.remaining(), std::chrono::hours(24)));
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
  const std::scoped_lock lock(impl_->original().hub->mutex);
  return impl_->hub->num_consumers();
}

ProducerStats Producer::stats() const {
  const std::scoped_lock lock(impl_->original().hub->mutex);
  return ring::released_part(impl_->hub->stats());
}

Fields Producer::all_stats() const {
  const std::scoped_lock lock(impl_->original().hub->mutex);
  return ring::all_fields(impl_->hub->stats());
}

}  // namespace cudaring
