#include "cudaring/producer.hpp"

#include "base/fail.hpp"
#include "base/probe.hpp"
#include "producer/admission.hpp"
#include "producer/housekeeper.hpp"
#include "producer/publisher.hpp"
#include "ring/control/control_thread.hpp"
#include "ring/options.hpp"

namespace cudaring {

struct Producer::Impl {
  explicit Impl(ProducerOptions options)
      : address(options.address),
        state(std::make_shared<producer::ProducerState>(std::move(options))),
        publisher(*state),
        thread(control::ControlThread::start(
            state, {.address = address,
                    .permissions = state->options().permissions,
                    .on_event = state->options().on_event,
                    .answer = std::bind_front(producer::answer_hello, std::ref(*state)),
                    .do_chores = producer::Housekeeper(*state)})) {}

  /// Itself, unless this is a forked child.
  Impl& original() {
    fork.check_original("A producer");
    return *this;
  }

  /// Waits for the GPU's writes, and says whether all of them have landed.
  [[nodiscard]] bool drain() const noexcept {
    bool written = false;
    never_throw([&] {
      if (const sync::Signaller* const gpu = state->backend().signaller()) gpu->drain();
      written = true;
    });
    return written;
  }

  /// With `clean`, consumers see an end. Otherwise they see a loss, and `reason` if it is given.
  void stop(bool clean, std::string_view reason = {}) {
    if (fork.is_copy()) return;
    if (stopping.exchange(true)) return thread->join();
    thread->stop();
    const bool was_running = state->stop();
    publisher.wait_until_unused();

    if (clean && was_running && drain()) {
      state->mark_closed();
    } else {
      state->send_failure(reason);
    }
    probe::step("producer.closing");
    state->remove_consumers().clear();  // Hanging up is what wakes the consumers.
    state->backend().dispose(state->remove_slots());
  }

  const os::ForkWitness fork;
  const os::Address address;
  const std::shared_ptr<producer::ProducerState> state;
  producer::Publisher publisher;
  const std::shared_ptr<control::ControlThread> thread;
  std::atomic<bool> stopping = false;
};

Producer::Producer(ProducerOptions options) : Producer(std::move(options), {}) {}

Producer::Producer(ProducerOptions options, const Fields& more)
    : impl_(std::make_unique<Impl>(ring::completed(std::move(options), more))) {}

Producer::~Producer() {
  impl_->fork.is_copy() ? os::abandon(impl_) : close();
}

Memory Producer::memory() const {
  return impl_->state->backend().memory();
}

int Producer::device() const {
  return impl_->state->backend().device();
}

Stream Producer::stream() const {
  const sync::Signaller* const gpu = impl_->state->backend().signaller();
  return gpu ? gpu->stream() : nullptr;
}

std::optional<Slot> Producer::acquire(const Layout& layout, Stream stream) {
  return impl_->original().publisher.acquire(layout, stream, producer::ProducerState::Use::lend);
}

Status Producer::publish(const Slot& slot, const FrameInfo& info, Stream stream, Timeout timeout) {
  return impl_->original().publisher.publish(Slot::Impl::of(slot), info, stream, Deadline(timeout));
}

Status Producer::publish(const Slot& slot, const FrameInfo& info, Stream stream, Timeout timeout,
                         const Fields& more) {
  return publish(slot, ring::completed(info, more), stream, timeout);
}

Status Producer::publish_copy(const Layout& layout, const CopySource& source, const FrameInfo& info,
                              Timeout timeout, const Fields& more) {
  return publish_copy(layout, source, ring::completed(info, more), timeout);
}

Status Producer::publish_copy(const Layout& layout, const CopySource& source, const FrameInfo& info,
                              Timeout timeout) {
  return impl_->original().publisher.publish_copy(layout, source, info, Deadline(timeout));
}

void Producer::synchronize() {
  if (const sync::Signaller* const gpu = impl_->original().state->backend().signaller())
    gpu->drain();
}

void Producer::skip() {
  impl_->original().publisher.skip();
}

Status Producer::wait_for_consumers(uint32_t count, Timeout timeout) {
  return impl_->original().state->wait_for_consumers(count, Deadline(timeout));
}

Status Producer::finish(Timeout timeout, Bytes stream_data) {
  return impl_->original().publisher.finish(stream_data, Deadline(timeout));
}

void Producer::interrupt() {
  if (!impl_->fork.is_copy()) impl_->state->set_interrupted(true);
}

void Producer::resume() {
  if (!impl_->fork.is_copy()) impl_->state->set_interrupted(false);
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
  return impl_->original().state->num_consumers();
}

ProducerStats Producer::stats() const {
  return ring::released_part(impl_->original().state->stats());
}

Fields Producer::all_stats() const {
  return ring::all_fields(impl_->original().state->stats());
}

}  // namespace cudaring
