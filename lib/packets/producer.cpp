// PacketProducer forwards to its state and publisher, and guards against use in a forked child.
#include "link/field_table.hpp"
#include "link/producer_parts.hpp"
#include "packets/publisher.hpp"

namespace cudaring {

struct PacketProducer::Impl {
  explicit Impl(PacketProducerOptions options) : parts(std::move(options)) {}
  link::ProducerParts<packets::PacketProducerState, packets::PacketPublisher> parts;
};

PacketProducer::PacketProducer(PacketProducerOptions options, const Fields& more)
    : impl_(std::make_unique<Impl>(
          link::with_fields(std::move(options), more, "packet producer option"))) {}

PacketProducer::~PacketProducer() {
  impl_->parts.fork.is_copy() ? os::abandon(impl_) : impl_->parts.stop_at_destruction();
}

Status PacketProducer::publish(Bytes data, bool keyframe, const FrameInfo& info, Timeout timeout,
                               const Fields& more) {
  return impl_->parts.original().publisher.publish(
      data, keyframe, link::with_fields(info, more, "frame field"), Deadline(timeout));
}

std::shared_ptr<const std::byte> PacketProducer::last_data() const {
  return impl_->parts.original().publisher.last_data();
}

Status PacketProducer::wait_for_consumers(uint32_t count, Timeout timeout) {
  return impl_->parts.original().state->end.wait_for_consumers(count, Deadline(timeout));
}

Status PacketProducer::finish(Timeout timeout, Bytes stream_data) {
  return impl_->parts.original().publisher.finish(stream_data, Deadline(timeout));
}

void PacketProducer::interrupt() {
  if (!impl_->parts.fork.is_copy()) impl_->parts.state->end.set_interrupted(true);
}

void PacketProducer::resume() {
  if (!impl_->parts.fork.is_copy()) impl_->parts.state->end.set_interrupted(false);
}

void PacketProducer::close() noexcept {
  impl_->parts.stop(true);
}

void PacketProducer::abort(std::string_view reason) noexcept {
  impl_->parts.stop(false, reason);
}

void PacketProducer::report_source(std::string_view state, std::string_view error) {
  impl_->parts.original().state->end.report_source(state, error);
}

void PacketProducer::count_source_faults(uint64_t mended_times, uint64_t discarded) {
  impl_->parts.original().state->end.count_source_faults(mended_times, discarded);
}

void PacketProducer::set_access(uint32_t permissions, bool allow_lossless) {
  impl_->parts.original().state->end.set_access({permissions, allow_lossless});
}

bool PacketProducer::drop_blocking_consumer(std::string_view reason) {
  return impl_->parts.original().state->end.drop_blocking_consumer(reason);
}

void PacketProducer::set_history(Timeout history, uint64_t max_bytes) {
  impl_->parts.original().state->set_history(history, max_bytes);
}

uint32_t PacketProducer::num_consumers() const {
  return impl_->parts.original().state->end.num_consumers();
}

ProducerStats PacketProducer::stats() const {
  return impl_->parts.original().state->stats();
}

Fields PacketProducer::all_stats() const {
  return to_fields(stats());
}

}  // namespace cudaring
