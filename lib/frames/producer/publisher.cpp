#include "frames/producer/publisher.hpp"

#include "base/fail.hpp"
#include "base/probe.hpp"
#include "base/scope_exit.hpp"

namespace cudaring::frames {

namespace {

using Sources = std::vector<PendingReads::Read>;

/// Finds the pending frames that a frame is made from. False if one of its sources is torn.
bool find_sources(const FrameInfo& info, std::span<const Origin> made_from, Sources& pending) {
  if ((info.origin.sequence == 0 && made_from.empty()) || probe::removed("relay")) return true;
  const auto find = [&](const Origin& origin) { return PendingReads::get().find(origin, pending); };
  return find(info.origin) && std::ranges::all_of(made_from, find);
}

}  // namespace

std::optional<Slot> FramePublisher::acquire(const Layout& layout, Stream stream,
                                            FrameProducerState::Use use) {
  const Lock lock(acquiring_);
  if (!layout_ || *layout_ != layout) {
    validate(layout);
    layout_ = std::make_shared<const Layout>(
        layout.format == tensor_format ? tensor_room_.widened(layout, now_ns()) : layout);
    block_size_ = state_.backend().allocator().block_size(layout_->size);
  }
  std::shared_ptr<SlotRecord> record;
  // If no slot is free, release the frame that is kept for Join::last before dropping a new one.
  do {
    auto [free_slot, over_share] = state_.lend_slot(block_size_, use);
    if (over_share) return std::nullopt;
    record = free_slot ? std::move(free_slot) : grow_pool(layout_->size);
  } while (!record && state_.forget_last_frame());
  if (!record) return std::nullopt;

  record->layout = layout_;
  record->tensor_caps.clear();
  if (!gpu_ && use == FrameProducerState::Use::lend)
    record->snapshot.emplace(record->block->data(), record->block->size());
  Slot slot(std::move(record));
  if (gpu_) gpu_->begin_write(SlotRecord::of(slot).write, stream);
  return slot;
}

/// A new slot, already lent. Null if the pool is full, or memory is short.
std::shared_ptr<SlotRecord> FramePublisher::grow_pool(size_t bytes) {
  state_.backend().dispose(state_.remove_spare_slots());
  if (state_.slot_count() >= state_.options().max_slots) return nullptr;
  try {
    std::shared_ptr<SlotRecord> record = state_.backend().allocate(bytes);
    short_of_memory_ = false;
    state_.add_slot(record);
    return record;
  } catch (const Error& error) {
    const std::string message = fmt::format("No slot of {} bytes for {}: {}", bytes,
                                            printable(state_.options().address), error.what());
    // Running out of memory is only a warning while the pool has slots that can be reused.
    if (error.code() != ErrorCode::out_of_resources || state_.slot_count() == 0) {
      throw Error(error.code(), message);
    }
    if (!std::exchange(short_of_memory_, true)) state_.end.events.warn(message);
    return nullptr;
  }
}

bool FramePublisher::can_follow(Stream stream, CUctx_st* context) {
  gpu_->check_not_captured();
  if ((!context && stream == gpu_->stream()) || !gpu_->is_captured(stream, context)) return true;
  if (!warned_of_capture_.exchange(true)) {
    state_.end.events.warn(
        "A frame was published from a stream that is under a graph capture, and so cannot be "
        "waited for. The frame is whole only if the work that wrote it had ended");
  }
  return false;
}

Status FramePublisher::publish(SlotRecord& slot, const FrameInfo& info, Stream stream,
                               Deadline deadline, std::span<const Origin> made_from) {
  check_limits(info);
  if (gpu_ && !can_follow(stream)) stream = gpu_->stream();
  Sources sources;
  if (!find_sources(info, made_from, sources)) {
    skip();
    return Status::dropped;
  }
  const Lock lock(publishing_);
  const ScopeExit forget_audience([this] {
    publishing_.assume_held();
    frame_.audience.clear();
    frame_.verdict.reset();
  });

  const Status status = state_.end.pace(deadline, [&] {
    publishing_.assume_held();
    return state_.begin_frame(slot, info, frame_);
  });
  if (status != Status::ok) return status;

  if (gpu_ && !sources.empty()) {
    frame_.verdict = std::make_shared<RelayVerdict>(frame_.sequence, std::move(sources));
    gpu_->call_in_order(stream, [verdict = frame_.verdict] { verdict->decide(); });
  }
  // The signal is enqueued before the offer. CUDA cannot see that a consumer's wait depends on the
  // signal, so the wait must never be enqueued first.
  if (gpu_) signal(slot, stream);
  probe::step("producer.signalled");
  for (Peers late; !(late = state_.offer(frame_, slot, info)).empty();) {
    for (const auto& peer : late) peer->mark_written_later(frame_.sequence);
  }
  probe::step("producer.offered");
  for (const auto& peer : frame_.audience) peer->doorbell.wake_consumer();
  probe::step("producer.published");
  return Status::ok;
}

void FramePublisher::signal(SlotRecord& slot, Stream stream) {
  // Enqueuing the signal takes about as long as waking a consumer, so the two overlap.
  if (state_.options().sync_mode != SyncMode::stream) EarlyWakeup::alert(frame_.audience);
  timelines_.clear();
  for (const auto& peer : frame_.audience) {
    if (peer->timeline) timelines_.push_back(peer->timeline->address());
  }
  gpu_->signal(slot.write, stream, frame_.sequence, timelines_);
}

/// Sets `slot` once every lossless consumer has room. Waiting for that first means that a caller
/// who gives up and tries again does not copy each time.
Status FramePublisher::acquire_for_copy(const Layout& layout, Stream stream, Deadline deadline,
                                        std::optional<Slot>& slot) {
  Lock lock(publishing_);
  Status status = state_.end.pace(deadline, [&] { return state_.check_room(); });
  lock.unlock();
  while (status == Status::ok) {
    slot = acquire(layout, stream, FrameProducerState::Use::copy);
    if (slot) break;
    status = state_.wait_for_slot();
    if (status == Status::ok && deadline.passed()) status = Status::timeout;
  }
  return status;
}

Status FramePublisher::publish_copy(const Layout& layout, const CopySource& source,
                                    const FrameInfo& info, Deadline deadline) {
  check_limits(info);

  // The copy goes on the source's own stream where it can, since it is then ordered against
  // whatever is done to the source next.
  const bool on_gpu = gpu_ && source.memory == Memory::cuda;
  const bool foreign = on_gpu && source.context && source.context != gpu_->context().handle;
  const bool captured = on_gpu && !can_follow(source.stream, foreign ? source.context : nullptr);
  Stream stream = gpu_ && (foreign || captured || !on_gpu) ? gpu_->stream() : source.stream;
  if (gpu_) gpu_->check_not_captured();

  std::optional<Slot> slot;
  Status status = acquire_for_copy(layout, stream, deadline, slot);
  if (status == Status::dropped) skip();
  if (!slot) return status;

  if (foreign && !captured) gpu_->follow(source.context, source.stream);
  const Backend& backend = state_.backend();
  backend.allocator().copy({layout, source.planes, source.memory,
                            memory::planes_at(slot->data(), layout), backend.memory()},
                           stream);
  if (gpu_) {
    // Whether or not the frame is published, the copy reads the source and writes the slot.
    gpu_->join(SlotRecord::of(*slot).write, stream);
    if (source.owner) gpu_->keep_until_written(source.owner);
    if (captured) gpu_->drain();  // Nothing else orders the copy before the source's next write.
    stream = gpu_->stream();
  }
  status = publish(SlotRecord::of(*slot), info, stream, deadline, source.made_from);
  if (status == Status::ok) state_.count_copy(source.reason);
  return status;
}

void FramePublisher::skip() {
  const Lock lock(publishing_);
  state_.skip_frame();
}

Status FramePublisher::finish(Bytes stream_data, Deadline deadline) {
  check_limits({.stream_data = stream_data});
  const Lock lock(publishing_);
  state_.end_stream(stream_data);
  return state_.end.pace(deadline, [&] { return state_.check_all_taken(); });
}

void FramePublisher::close() {
  {
    const Lock lock(acquiring_);
  }
  const Lock lock(publishing_);
}

}  // namespace cudaring::frames
