// The public face of a ring of packets' writing end, which a forked child's copy must not reach.
#include "base/probe.hpp"
#include "packets/options.hpp"
#include "packets/publisher.hpp"
#include "link/control_thread.hpp"
#include "link/options.hpp"

namespace cudaring {

struct PacketProducer::Impl {
  explicit Impl(PacketProducerOptions options)
      : address(options.address),
        state(std::make_shared<packets::ProducerState>(std::move(options))),
        publisher(*state),
        thread(control::ControlThread::start(
            state, {.address = address,
                    .on_event = state->options().on_event,
                    .answer = std::bind_front(&packets::ProducerState::answer_hello, state.get()),
                    .do_chores = [&pool = state->pool()] { return pool.free_unused(); }})) {}

  /// Itself, unless this is a forked child.
  Impl& original() {
    fork.check_original("A packet producer");
    return *this;
  }

  /// With `clean`, consumers see an end. Otherwise they see a loss, and `reason` if it is given.
  void stop(bool clean, std::string_view reason = {}) {
    if (fork.is_copy()) return;
    if (stopping.exchange(true)) return thread->join();
    thread->stop();
    clean = state->stop() && clean;
    publisher.close();
    state->flush(clean);
    if (!clean) state->send_failure(reason);
    probe::step("producer.packet-closing");
    state->remove_consumers().clear();  // Hanging up is what wakes the consumers.
    state->remove_segments();
  }

  const os::ForkWitness fork;
  const int exceptions_at_start = std::uncaught_exceptions();
  const os::Address address;
  const std::shared_ptr<packets::ProducerState> state;
  packets::Publisher publisher;
  const std::shared_ptr<control::ControlThread> thread;
  std::atomic<bool> stopping = false;
};

PacketProducer::PacketProducer(PacketProducerOptions options, const Fields& more)
    : impl_(std::make_unique<Impl>(packets::completed(std::move(options), more))) {}

PacketProducer::~PacketProducer() {
  if (impl_->fork.is_copy()) {
    os::abandon(impl_);
  } else {
    std::uncaught_exceptions() > impl_->exceptions_at_start ? abort(ring::reason_exception)
                                                            : close();
  }
}

Status PacketProducer::publish(Bytes data, bool keyframe, const FrameInfo& info, Timeout timeout,
                               const Fields& more) {
  return impl_->original().publisher.publish(data, keyframe, ring::completed(info, more),
                                             Deadline(timeout));
}

Status PacketProducer::wait_for_consumers(uint32_t count, Timeout timeout) {
  return impl_->original().state->wait_for_consumers(count, Deadline(timeout));
}

Status PacketProducer::finish(Timeout timeout, Bytes stream_data) {
  return impl_->original().publisher.finish(stream_data, Deadline(timeout));
}

void PacketProducer::interrupt() {
  if (!impl_->fork.is_copy()) impl_->state->set_interrupted(true);
}

void PacketProducer::resume() {
  if (!impl_->fork.is_copy()) impl_->state->set_interrupted(false);
}

void PacketProducer::close() noexcept {
  never_throw([&] { impl_->stop(true); });
}

void PacketProducer::abort(std::string_view reason) noexcept {
  never_throw([&] { impl_->stop(false, reason); });
}

void PacketProducer::report_source(std::string_view state, std::string_view error) {
  impl_->original().state->report_source(state, error);
}

void PacketProducer::count_source_faults(uint64_t mended_times, uint64_t discarded) {
  impl_->original().state->count_source_faults(mended_times, discarded);
}

void PacketProducer::set_access(uint32_t permissions, bool allow_lossless) {
  impl_->original().state->set_access({permissions, allow_lossless});
}

bool PacketProducer::drop_blocking_consumer(std::string_view reason) {
  return impl_->original().state->drop_blocking_consumer(reason);
}

void PacketProducer::set_history(Timeout history, uint64_t max_bytes) {
  (void)packets::completed({.history = history, .max_bytes = max_bytes}, {});  // Checks them.
  impl_->original().state->set_history(history, max_bytes);
}

uint32_t PacketProducer::num_consumers() const {
  return impl_->original().state->num_consumers();
}

ProducerStats PacketProducer::stats() const {
  return ring::released_part(impl_->original().state->stats());
}

Fields PacketProducer::all_stats() const {
  return ring::all_fields(impl_->original().state->stats());
}

}  // namespace cudaring
