#include "consumer/session.hpp"

#include "base/fail.hpp"
#include "base/probe.hpp"

namespace cudaring::consumer {
namespace {

constexpr size_t max_spare_clones = 4;

}  // namespace

Session::Session(std::shared_ptr<Link> link, const Context& context,
                 std::shared_ptr<Counters> counters)
    : link_(std::move(link)),
      counters_(std::move(counters)),
      device_(context.handle ? cuda::device_of(context) : -1),
      allocator_(context.handle ? memory::cuda_allocator(context) : memory::host_allocator()),
      waiter_(context.handle ? std::make_unique<sync::Waiter>(context, link_->welcome().sync_mode,
                                                              link_->page())
                             : nullptr),
      completions_(context.handle ? std::make_unique<sync::Completions>(context) : nullptr) {}

bool Session::last_frame_pending() const {
  if (!waiter_ || !link_->holds(last_sequence_)) return false;
  const auto slot = last_slot_.lock();
  return slot && progress(last_sequence_, *slot) == Progress::pending;
}

Frame Session::take() {
  std::optional<Link::Taken> taken = link_->take();
  if (!taken) return {};
  auto frame = std::make_unique<Frame::Impl>();
  try {
    frame->slot = map(*taken);
  } catch (...) {
    link_->release(taken->ticket);
    throw;
  }
  frame->session = shared_from_this();
  frame->ticket = taken->ticket;
  frame->entry = std::move(taken->entry);
  frame->dropped_before = taken->dropped_before;

  last_sequence_ = frame->entry.sequence;
  last_slot_ = frame->slot;
  ++referenced_;
  ++counters_->delivered;
  counters_->dropped += frame->dropped_before;
  counters_->latency_ns = std::max<int64_t>(now_ns() - frame->entry.publish_time_ns, 0);
  return Frame(std::move(frame));
}

void Session::import(const NewSlot& sent, const Layout& layout) {
  const ring::AddSlot& description = sent.description;
  const size_t needed = allocator_->block_size(layout.size);
  if (description.size / 2 > needed) violation("it sent a slot far larger than its frame");
  auto slot = std::make_shared<MappedSlot>();
  slot->block = allocator_->import(sent.fd, description.size);
  if (waiter_) slot->written = waiter_->open_event(description.event);
  slots_[description.id] = std::move(slot);
  probe::step("consumer.mapped-slot");
}

std::shared_ptr<MappedSlot> Session::map(const Link::Taken& taken) {
  if (taken.new_slot) import(*taken.new_slot, taken.entry.format->layout);
  const auto found = slots_.find(taken.entry.slot_id);
  if (found == slots_.end() || taken.entry.format->layout.size > found->second->block->size()) {
    violation("it describes planes outside the slot");
  }
  return found->second;
}

void Session::unmap_removed_slots() {
  for (const uint64_t id : link_->take_removed_slots()) slots_.erase(id);
}

void Session::complete_releases() {
  if (completions_) completions_->poll();
}

Progress Session::progress(uint64_t sequence, const MappedSlot& slot) const {
  if (link_->welcome().sync_mode != SyncMode::event || !slot.written) {
    return link_->progress(sequence);
  }
  if (waiter_->has_happened(slot.written)) return Progress::finished;
  const auto outcome = link_->outcome();
  return outcome && outcome->lost ? Progress::unfinished : Progress::pending;
}

Progress Session::progress(const Frame::Impl& frame) const {
  return progress(frame.entry.sequence, *frame.slot);
}

void Session::wait_on(const Frame::Impl& frame, Stream stream) const {
  if (!waiter_ || probe::removed("wait")) return;
  if (frame.ticket) {
    // A wait that is already satisfied would still make the GPU switch to this process.
    if (progress(frame) != Progress::pending) return;
    link_->note_wait();
  }
  waiter_->wait(stream, frame.entry.sequence, frame.slot->written);
  probe::step("consumer.waiting");
}

void Session::copy(const memory::Copy& copy, Stream stream) const {
  allocator_->copy(copy, stream);
  ++counters_->copied;
}

std::shared_ptr<MappedSlot> Session::private_slot(size_t bytes) {
  while (true) {
    std::shared_ptr<MappedSlot> slot;
    if (const std::scoped_lock lock(spare_mutex_); !spare_clones_.empty()) {
      slot = std::move(spare_clones_.back());
      spare_clones_.pop_back();
    }
    if (!slot) return std::make_shared<MappedSlot>(MappedSlot{allocator_->allocate(bytes)});
    if (slot->block->size() == allocator_->block_size(bytes)) return slot;
  }
}

void Session::keep_for_next_clone(std::shared_ptr<MappedSlot> slot) {
  const std::scoped_lock lock(spare_mutex_);
  if (spare_clones_.size() < max_spare_clones) spare_clones_.push_back(std::move(slot));
}

void Session::mark_written(MappedSlot& slot, Stream stream) const {
  if (waiter_) waiter_->record(slot.written, stream);
}

void Session::release(Frame::Impl& frame) noexcept {
  if (frame.ticket) --referenced_;
  never_throw([&] {
    // The slot stays mapped until the GPU is done with it.
    auto give_back = [this, slot = frame.slot, ticket = frame.ticket] {
      ticket ? link_->release(*ticket) : keep_for_next_clone(slot);
    };
    if (completions_ && !frame.streams.empty() && !probe::removed("ordered-release")) {
      completions_->after(frame.streams, std::move(give_back));
    } else {
      give_back();
    }
  });
}

}  // namespace cudaring::consumer
