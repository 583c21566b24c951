#include "cudaring/frame.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/heat.hpp"
#include "consumer/session.hpp"

namespace cudaring {
namespace {

/// Says whether the stream is new to the frame.
bool add_stream(Frame::Impl& frame, Stream stream) {
  if (std::ranges::find(frame.streams, stream) != frame.streams.end()) return false;
  frame.streams.push_back(stream);
  return true;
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

Memory Frame::memory() const {
  return impl().session->link().welcome().memory;
}

int Frame::device() const {
  return impl().session->device();
}

uint64_t Frame::sequence() const {
  return impl().entry.sequence;
}

uint64_t Frame::stream_id() const {
  return impl().session->link().welcome().stream_id;
}

int64_t Frame::publish_time_ns() const {
  return impl().entry.publish_time_ns;
}

uint64_t Frame::dropped_before() const {
  return impl().dropped_before;
}

Progress Frame::progress() const {
  return impl().session->progress(impl());
}

CUDARING_HOT const std::byte* Frame::read_on(Stream stream) {
  Impl& frame = impl();
  if (add_stream(frame, stream) || stream == CU_STREAM_PER_THREAD) {
    frame.session->wait_on(frame, stream);
  }
  return frame.slot->block->data();
}

std::byte* Frame::write_on(Stream stream) {
  if (impl().ticket) {
    fail(ErrorCode::invalid_argument, "A shared frame is read-only. Write to a clone of it");
  }
  (void)read_on(stream);
  return impl().slot->block->data();
}

void Frame::copy_to(std::span<const PlaneData> target, Memory target_memory, Stream stream) {
  const auto planes = memory::planes_at(read_on(stream), layout());
  impl().session->copy({layout(), planes, memory(), target, target_memory}, stream);
}

Frame Frame::clone(Stream stream) {
  const Impl& frame = impl();
  Frame copy(std::make_unique<Impl>(Impl{.session = frame.session,
                                         .slot = frame.session->private_slot(layout().size),
                                         .entry = frame.entry,
                                         .dropped_before = frame.dropped_before,
                                         .streams = {stream}}));
  consumer::MappedSlot& slot = *copy.impl_->slot;
  copy_to(memory::planes_at(slot.block->data(), layout()), memory(), stream);
  frame.session->mark_written(slot, stream);
  return copy;
}

CUDARING_HOT void Frame::release(std::span<const Stream> others) noexcept {
  if (!impl_) return;
  if (impl_->session->link().is_forked_copy()) return os::abandon(impl_);
  never_throw([&] {
    for (Stream stream : others) add_stream(*impl_, stream);
  });
  impl_->session->release(*impl_);
  impl_.reset();
}

std::shared_ptr<void>& Frame::slot_cache() {
  return impl().slot->cache;
}

}  // namespace cudaring
