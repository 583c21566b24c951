#include "cudaring/frame.hpp"

#include <algorithm>
#include <thread>

#include "base/fail.hpp"
#include "base/probe.hpp"
#include "frames/consumer/frame_importer.hpp"
#include "frames/consumer/pending_reads.hpp"
#include "link/field_table.hpp"

namespace cudaring {
namespace {

/// Adds a stream for the release to wait for. False if the frame had it already.
bool add_stream(Frame::Impl& frame, Stream stream) {
  if (std::ranges::find(frame.streams, stream) != frame.streams.end()) return false;
  frame.streams.push_back(stream);
  return true;
}

/// Throws in a forked child, where a shared frame's slot is no longer held and CUDA cannot be used.
Frame::Impl& with_pixels(Frame::Impl& frame) {
  if (!frame.is_clone() || frame.copier()->memory() == Memory::cuda) {
    frame.fork.check_original("A frame");
  }
  return frame;
}

/// The address of the pixels. A shared host frame gets a ForkSnapshot, to stay valid in a child.
const std::byte* give_out(const Frame::Impl& frame) {
  const memory::Block& block = *frame.slot->block;
  if (!frame.snapshot && !frame.is_clone() && frame.copier()->memory() == Memory::host)
    frame.snapshot.emplace(block.data(), block.size());
  return block.data();
}

Progress progress_of(const Frame::Impl& frame) {
  const frames::TimelineReader* const timeline =
      frame.is_clone() ? frame.clone.timeline.get() : frame.importer->connection().timeline().get();
  if (!timeline) return Progress::finished;
  return frames::progress_of(*timeline, frame.entry.sequence,
                             frame.has_events ? &frame.slot->written : nullptr);
}

/// Waits for the write on the CPU. A stream wait would be recorded into the graph being captured.
void wait_on_host(const Frame::Impl& frame) {
  while (frame.is_clone() ? !cuda::has_happened(frame.slot->written)
                          : progress_of(frame) == Progress::pending) {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

Origin origin_of(const Frame::Impl& frame) {
  const Origin& passed_on = frame.entry.info.origin;
  return passed_on.sequence != 0 ? passed_on : Origin{frame.stream_id, frame.entry.sequence};
}

/// Has later work on `stream` run after the frame is written.
void wait_for_write(Frame::Impl& frame, Stream stream) {
  // A clone's own copy may be pending, whatever its original's progress is.
  const Progress progress = frame.is_clone() ? Progress::pending : progress_of(frame);
  if (progress != Progress::finished && !frame.is_clone() &&
      !std::exchange(frame.is_pending_read, true)) {
    frames::PendingReads::get().add(
        {origin_of(frame), frame.importer->connection().timeline(), frame.entry.sequence});
  }
  // A wait that is already satisfied would still make the GPU switch to this process.
  if (progress != Progress::pending || frame.copier()->memory() == Memory::host ||
      probe::removed("wait")) {
    return;
  }
  if (!frame.is_clone()) frame.importer->connection().note_wait();
  const cuda::Scope scope(frame.copier()->context());
  if (cuda::is_captured(stream)) {
    wait_on_host(frame);
  } else if (frame.slot->written) {
    CUDA_CALL(cuStreamWaitEvent, stream, frame.slot->written.get(), 0);
  } else {
    frame.importer->waiter().wait(stream, frame.entry.sequence);
  }
  probe::step("consumer.waiting");
}

void check_same_picture(const Layout& original, const Layout& target) {
  validate(target);
  const auto same_rows = [](const Plane& a, const Plane& b) {
    return a.rows == b.rows && a.row_bytes == b.row_bytes;
  };
  if (target.format != original.format || target.width != original.width ||
      target.height != original.height ||
      !std::ranges::equal(target.planes, original.planes, same_rows)) {
    fail(ErrorCode::invalid_argument,
         "A clone's layout may differ from its frame's only in offsets and strides");
  }
}

/// Runs once the GPU is done with the frame.
void give_back(Frame::Impl& frame) {
  if (frame.is_clone()) {
    frame.clone.copier->keep_for_next_clone(std::move(frame.slot));
  } else {
    frames::FrameConnection& connection = frame.importer->connection();
    if (frame.is_pending_read)
      frames::PendingReads::get().remove(*connection.timeline(), frame.entry.sequence);
    connection.release(frame.ticket);
  }
}

}  // namespace

Frame::Frame() noexcept = default;
Frame::Frame(std::unique_ptr<Impl> impl) noexcept : impl_(std::move(impl)) {}
Frame::Frame(Frame&&) noexcept = default;

Frame& Frame::operator=(Frame&& other) noexcept {
  if (this != &other) {
    release();
    impl_ = std::move(other.impl_);
  }
  return *this;
}

Frame::~Frame() {
  release();
}

Frame::Impl& Frame::impl() const {
  if (!impl_) fail(ErrorCode::closed, "The frame has been released");
  return *impl_;
}

const Layout& Frame::layout() const {
  return impl().entry.format->layout;
}

const FrameInfo& Frame::info() const {
  return impl().entry.info;
}

Fields Frame::all_info() const {
  FrameInfo all = info();
  all.origin = origin();
  return link::FieldCollector::collect(all);
}

Origin Frame::origin() const {
  return origin_of(impl());
}

FrameId Frame::id() const {
  return {*impl().address, origin(), info().capture_time_ns, layout().width, layout().height};
}

uint64_t Frame::batched_by() const {
  return impl().entry.info.batched_by;
}

Memory Frame::memory() const {
  return impl().copier()->memory();
}

int Frame::device() const {
  return impl().copier()->device();
}

const Context& Frame::context() const {
  return impl().copier()->context();
}

uint64_t Frame::sequence() const {
  return impl().entry.sequence;
}

uint64_t Frame::stream_id() const {
  return impl().stream_id;
}

int64_t Frame::publish_time_ns() const {
  return impl().entry.publish_time_ns;
}

uint64_t Frame::dropped_before() const {
  return impl().dropped_before;
}

Progress Frame::progress() const {
  return progress_of(with_pixels(impl()));
}

const std::byte* Frame::read_on(Stream stream) {
  Impl& frame = with_pixels(impl());
  if (add_stream(frame, stream) || stream == CU_STREAM_PER_THREAD) wait_for_write(frame, stream);
  return give_out(frame);
}

const std::byte* Frame::unordered_data() const {
  return give_out(with_pixels(impl()));
}

std::byte* Frame::write_on(Stream stream) {
  if (!impl().is_clone()) {
    fail(ErrorCode::invalid_argument, "A shared frame is read-only. Write to a clone of it");
  }
  (void)read_on(stream);
  return impl().slot->block->data();
}

std::span<const Stream> Frame::write_streams() const {
  return impl().is_clone() ? impl().streams : std::span<const Stream>();
}

void Frame::finish_writes() const {
  if (memory() == Memory::host || write_streams().empty() || probe::removed("clone-writes")) return;
  const cuda::Scope scope(with_pixels(impl()).copier()->context());
  for (Stream stream : write_streams()) {
    if (!cuda::is_captured(stream)) CUDA_CALL(cuStreamSynchronize, stream);
  }
}

void Frame::copy_to(std::span<const PlaneData> target, Memory target_memory, Stream stream) {
  const frames::Copier& copier = *with_pixels(impl()).copier();
  if (target_memory == Memory::host) stream = copier.outside_captures(stream);
  const auto planes = memory::planes_at(read_on(stream), layout());
  copier.copy({layout(), planes, memory(), target, target_memory}, stream);
}

Frame Frame::clone(Stream stream) {
  return clone_as(layout(), memory(), stream);
}

Frame Frame::clone_as(const Layout& target, Memory target_memory, Stream stream) {
  const Impl& frame = impl();
  frame.fork.check_original("A frame");
  if (target_memory == Memory::cuda && memory() == Memory::host) {
    fail(ErrorCode::invalid_argument, "A frame in host memory is cloned only to host memory");
  }
  frames::Entry entry = frame.entry;
  if (target != layout()) {
    check_same_picture(layout(), target);
    entry.change_layout(target);
  }
  const auto& copier = target_memory == memory() ? frame.copier() : frame.copier()->on_host();
  auto copy = std::make_unique<Impl>();
  copy->clone.copier = copier;
  copy->slot = copier->allocate_clone(target.size);
  copy->entry = std::move(entry);
  copy->address = frame.address;
  copy->stream_id = frame.stream_id;
  copy->has_events = frame.has_events && target_memory == Memory::cuda;
  copy->dropped_before = frame.dropped_before;
  const Stream used = copier->outside_captures(stream);
  copy->streams = {used};
  Frame result(std::move(copy));
  frames::MappedSlot& slot = *result.impl_->slot;
  copy_to(memory::planes_at(slot.block->data(), target), target_memory, used);
  copier->mark_written(slot, used);
  if (used != stream) copier->synchronize(used);
  if (progress() != Progress::finished) {
    result.impl_->clone.timeline =
        frame.is_clone() ? frame.clone.timeline : frame.importer->connection().timeline();
  }
  return result;
}

void Frame::keep_until_released(std::shared_ptr<void> object) {
  std::vector<std::shared_ptr<void>>& kept = impl().kept;
  const auto has_same_owner = [&](const auto& other) {
    return !other.owner_before(object) && !object.owner_before(other);
  };
  if (std::ranges::none_of(kept, has_same_owner)) kept.push_back(std::move(object));
}

void Frame::release(std::span<const Stream> others) noexcept {
  if (!impl_) return;
  if (impl_->fork.is_copy()) return os::abandon(impl_);
  if (impl_->importer) impl_->importer->note_released();
  never_throw([&] {
    for (Stream stream : others) add_stream(*impl_, stream);
    const std::shared_ptr<Impl> frame = std::move(impl_);
    const auto& completions = frame->copier()->completions();
    if (completions && !frame->streams.empty() && !probe::removed("ordered-release")) {
      completions->after(frame->streams, [frame] { give_back(*frame); });
    } else {
      give_back(*frame);
    }
  });
  impl_.reset();
}

std::shared_ptr<void>& Frame::slot_cache() {
  return with_pixels(impl()).slot->cache;
}

}  // namespace cudaring
