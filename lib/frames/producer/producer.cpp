#include "cudaring/producer.hpp"

#include "base/enum_names.hpp"
#include "base/fail.hpp"
#include "base/probe.hpp"
#include "frames/producer/admission.hpp"
#include "frames/producer/housekeeper.hpp"
#include "frames/producer/publisher.hpp"
#include "link/control_thread.hpp"
#include "link/options.hpp"

namespace cudaring {

struct Producer::Impl {
  explicit Impl(ProducerOptions options)
      : address(options.address),
        state(std::make_shared<producer::ProducerState>(std::move(options))),
        publisher(*state),
        thread(control::ControlThread::start(
            state, {.address = address,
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
  const int exceptions_at_start = std::uncaught_exceptions();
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
  if (impl_->fork.is_copy()) {
    os::abandon(impl_);
  } else {
    std::uncaught_exceptions() > impl_->exceptions_at_start ? abort(ring::reason_exception)
                                                            : close();
  }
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
  return publish(slot, info, stream, timeout, {});
}

Status Producer::publish(const Slot& slot, const FrameInfo& info, Stream stream, Timeout timeout,
                         const Fields& more) {
  producer::Publisher& publisher = impl_->original().publisher;
  producer::SlotRecord& record = Slot::Impl::of(slot);
  ring::Description description = ring::completed(ring::Description{info}, more);
  if (!record.tensor_caps.empty()) description.caps = record.tensor_caps;
  return publisher.publish(record, description, stream, Deadline(timeout));
}

Status Producer::publish_copy(const Layout& layout, const CopySource& source, const FrameInfo& info,
                              Timeout timeout) {
  return publish_copy(layout, source, info, timeout, {});
}

Status Producer::publish_copy(const Layout& layout, const CopySource& source, const FrameInfo& info,
                              Timeout timeout, const Fields& more) {
  return impl_->original().publisher.publish_copy(
      layout, source, ring::completed(ring::Description{info}, more), Deadline(timeout));
}

Status Producer::publish(Frame& frame, std::optional<std::span<const Region>> regions,
                         Timeout timeout, const Fields& more) {
  const Origin origin = frame.origin();
  ring::Description description = ring::completed({frame.info(), origin, frame.batched_by()}, more);
  // Its segment and its events are numbered by the frames of the ring that it came from.
  if (!more.find("stream_data")) description.stream_data = {};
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
  const Status status = impl_->original().publisher.publish_copy(
      in_memory(frame.layout(), memory()), source, description, Deadline(timeout));
  // Only a copy in the frame's own context runs on the stream that its release waits for. And a
  // clone may be written next.
  const sync::Signaller* const gpu = impl_->state->backend().signaller();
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

  ring::Description description = ring::completed(ring::Description{info}, more);
  const std::string caps = tensor_caps(type);
  description.caps = caps;
  return impl_->original().publisher.publish_copy(layout, bytes, description, Deadline(timeout));
}

Status Producer::publish_tensor(const BatchTensor& tensor, const FrameInfo& info, Timeout timeout,
                                const Fields& more) {
  const bool on_gpu = tensor.device() >= 0;
  if (on_gpu && tensor.device() != device()) {
    fail(ErrorCode::invalid_argument, "The batch is on GPU {}, and the ring is not",
         tensor.device());
  }
  const auto shape = tensor.shape();
  const ConstPlaneData values{on_gpu ? tensor.read_on(stream(), impl_->state) : tensor.read_on()};
  const Status status =
      publish_tensor({{shape.begin(), shape.end()}, element_type_named(name_of(tensor.dtype()))},
                     {.planes = {&values, 1},
                      .memory = on_gpu ? Memory::cuda : Memory::host,
                      .stream = stream(),
                      .reason = "batch",
                      .made_from = tensor.made_from()},
                     info, timeout, more);
  // Nothing keeps the caller from writing its own tensor next.
  if (tensor.is_out() && !probe::removed("out-copy")) synchronize();
  return status;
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

void Producer::report_source(std::string_view state, std::string_view error) {
  impl_->original().state->report_source(state, error);
}

void Producer::count_source_faults(uint64_t mended_times, uint64_t discarded) {
  impl_->original().state->count_source_faults(mended_times, discarded);
}

void Producer::set_access(uint32_t permissions, bool allow_lossless) {
  impl_->original().state->set_access({permissions, allow_lossless});
}

bool Producer::drop_blocking_consumer(std::string_view reason) {
  return impl_->original().state->drop_blocking_consumer(reason);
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
