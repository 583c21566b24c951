#include "cudaring/producer.hpp"

#include "base/enum_names.hpp"
#include "base/fail.hpp"
#include "base/probe.hpp"
#include "frames/producer/publisher.hpp"
#include "link/field_table.hpp"
#include "link/producer_parts.hpp"

namespace cudaring {

struct Producer::Impl {
  explicit Impl(ProducerOptions options) : parts(std::move(options)) {}
  link::ProducerParts<frames::FrameProducerState, frames::FramePublisher> parts;
};

Producer::Producer(ProducerOptions options, const Fields& more)
    : impl_(
          std::make_unique<Impl>(link::with_fields(std::move(options), more, "producer option"))) {
  frames::FrameProducerState& state = *impl_->parts.state;
  if (const ReplayRequest::Caller* const caller = state.options().only_for) try {
      state.admit(caller->socket, caller->hello);
    } catch (...) {
      abort();
      throw;
    }
}

Producer::~Producer() {
  impl_->parts.fork.is_copy() ? os::abandon(impl_) : impl_->parts.stop_at_destruction();
}

Memory Producer::memory() const {
  return impl_->parts.state->backend().memory();
}

int Producer::device() const {
  return impl_->parts.state->backend().device();
}

Stream Producer::stream() const {
  const sync::Signaller* const gpu = impl_->parts.state->backend().signaller();
  return gpu ? gpu->stream() : nullptr;
}

std::optional<Slot> Producer::acquire(const Layout& layout, Stream stream) {
  return impl_->parts.original().publisher.acquire(layout, stream,
                                                   frames::FrameProducerState::Use::lend);
}

Status Producer::publish(const Slot& slot, const FrameInfo& info, Stream stream, Timeout timeout,
                         const Fields& more) {
  frames::FramePublisher& publisher = impl_->parts.original().publisher;
  frames::SlotRecord& record = Slot::Impl::of(slot);
  FrameInfo description = link::with_fields(info, more, "frame field");
  if (!record.tensor_caps.empty()) description.caps = record.tensor_caps;
  return publisher.publish(record, description, stream, Deadline(timeout));
}

Status Producer::publish_copy(const Layout& layout, const CopySource& source, const FrameInfo& info,
                              Timeout timeout, const Fields& more) {
  return impl_->parts.original().publisher.publish_copy(
      layout, source, link::with_fields(info, more, "frame field"), Deadline(timeout));
}

Status Producer::publish(Frame& frame, std::optional<std::span<const Region>> regions,
                         Timeout timeout, const Fields& more) {
  const Origin origin = frame.origin();
  FrameInfo description = frame.info();
  description.origin = origin;
  description.stream_data = {};  // Its events refer to the source ring's sequence numbers.
  description = link::with_fields(description, more, "frame field");
  std::vector<std::byte> metadata;
  if (regions) description.metadata = metadata = with_regions(description.metadata, *regions);

  if (frame.progress() == Progress::unfinished) {
    skip();
    return Status::dropped;
  }
  frame.finish_writes();
  const auto planes = memory::planes_at(frame.read_on(), frame.layout());
  const CopySource source{.planes = planes,
                          .memory = frame.memory(),
                          .context = frame.context().handle,
                          .reason = "frame",
                          .made_from = {&origin, 1}};
  const Status status = impl_->parts.original().publisher.publish_copy(
      in_memory(frame.layout(), memory()), source, description, Deadline(timeout));
  // Wait for the copy if the frame is in another context, where its release does not wait for the
  // copy's stream, or if it is a clone, which the caller may overwrite next.
  const sync::Signaller* const gpu = impl_->parts.state->backend().signaller();
  if (gpu && (gpu->context().handle != source.context || !frame.write_streams().empty()))
    gpu->drain();
  return status;
}

std::optional<Slot> Producer::acquire_tensor(const TensorType& type, Stream stream) {
  std::optional<Slot> slot = acquire(tensor_layout(type), stream);
  if (slot) Slot::Impl::of(*slot).tensor_caps = tensor_caps(type);
  return slot;
}

Status Producer::publish_tensor(const TensorType& type, const CopySource& source,
                                const FrameInfo& info, Timeout timeout, const Fields& more) {
  const Layout layout = tensor_layout(type);
  CopySource bytes = source;
  const std::byte* data = source.planes.size() == 1 ? source.planes[0].data : nullptr;
  if (static constexpr std::byte nothing{}; tensor_bytes(type) == 0) {
    bytes = {.reason = source.reason};
    data = &nothing;
  }
  if (!data)
    fail(ErrorCode::invalid_argument, "A tensor's source needs one plane, with an address");
  const auto planes = memory::planes_at(data, layout);
  bytes.planes = planes;

  FrameInfo description = link::with_fields(info, more, "frame field");
  const std::string caps = tensor_caps(type);
  description.caps = caps;
  return impl_->parts.original().publisher.publish_copy(layout, bytes, description,
                                                        Deadline(timeout));
}

Status Producer::publish_tensor(const BatchTensor& tensor, const FrameInfo& info, Timeout timeout,
                                const Fields& more) {
  const bool on_gpu = tensor.device() >= 0;
  if (on_gpu && tensor.device() != device()) {
    fail(ErrorCode::invalid_argument, "The batch is on GPU {}, and the ring is not",
         tensor.device());
  }
  const auto shape = tensor.shape();
  const ConstPlaneData values{on_gpu ? tensor.read_on(stream(), impl_->parts.state)
                                     : tensor.read_on()};
  const Status status =
      publish_tensor({{shape.begin(), shape.end()}, element_type_named(name_of(tensor.dtype()))},
                     {.planes = {&values, 1},
                      .memory = on_gpu ? Memory::cuda : Memory::host,
                      .stream = stream(),
                      .reason = "batch",
                      .made_from = tensor.made_from()},
                     info, timeout, more);
  // The caller may overwrite its OutTensor as soon as this returns, so wait for the copy.
  if (tensor.is_out() && !probe::removed("out-copy")) synchronize();
  return status;
}

void Producer::synchronize() {
  if (const sync::Signaller* const gpu = impl_->parts.original().state->backend().signaller())
    gpu->drain();
}

void Producer::skip() {
  impl_->parts.original().publisher.skip();
}

Demand Producer::demand() const {
  return impl_->parts.original().state->demand();
}

void Producer::count_undemanded(int64_t capture_time_ns) {
  impl_->parts.original().state->count_undemanded(capture_time_ns);
}

Status Producer::wait_for_consumers(uint32_t count, Timeout timeout) {
  return impl_->parts.original().state->end.wait_for_consumers(count, Deadline(timeout));
}

Status Producer::finish(Timeout timeout, Bytes stream_data) {
  return impl_->parts.original().publisher.finish(stream_data, Deadline(timeout));
}

void Producer::interrupt() {
  if (!impl_->parts.fork.is_copy()) impl_->parts.state->end.set_interrupted(true);
}

void Producer::resume() {
  if (!impl_->parts.fork.is_copy()) impl_->parts.state->end.set_interrupted(false);
}

void Producer::close() noexcept {
  impl_->parts.stop(true);
}

void Producer::abort(std::string_view reason) noexcept {
  impl_->parts.stop(false, reason);
}

void Producer::report_source(std::string_view state, std::string_view error) {
  impl_->parts.original().state->end.report_source(state, error);
}

void Producer::count_source_faults(uint64_t mended_times, uint64_t discarded) {
  impl_->parts.original().state->end.count_source_faults(mended_times, discarded);
}

void Producer::set_access(uint32_t permissions, bool allow_lossless) {
  impl_->parts.original().state->end.set_access({permissions, allow_lossless});
}

bool Producer::drop_blocking_consumer(std::string_view reason) {
  return impl_->parts.original().state->end.drop_blocking_consumer(reason);
}

uint32_t Producer::num_consumers() const {
  return impl_->parts.original().state->end.num_consumers();
}

ProducerStats Producer::stats() const {
  return impl_->parts.original().state->stats();
}

Fields Producer::all_stats() const {
  return to_fields(stats());
}

}  // namespace cudaring
