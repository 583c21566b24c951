#include "frames/consumer/frame_importer.hpp"

#include "base/fail.hpp"
#include "base/probe.hpp"

namespace cudaring::frames {

FrameImporter::FrameImporter(std::shared_ptr<FrameConnection> connection, const Context& context,
                             std::shared_ptr<const std::string> address)
    : connection_(std::move(connection)),
      address_(std::move(address)),
      counters_(connection_->link.counters),
      copier_(std::make_shared<Copier>(context, counters_)),
      waiter_(context.handle ? copier_->share(std::make_unique<sync::Waiter>(
                                   context, connection_->welcome().sync_mode, connection_->page()))
                             : nullptr) {}

bool FrameImporter::last_frame_pending() const {
  if (!waiter_ || !connection_->holds(last_sequence_)) return false;
  const auto slot = last_slot_.lock();
  return slot && progress_of(*connection_->timeline(), last_sequence_,
                             slot->written ? &slot->written : nullptr) == Progress::pending;
}

Frame FrameImporter::take() {
  auto frame = std::make_unique<Frame::Impl>();
  std::optional<FrameConnection::Taken> taken = connection_->take();
  if (!taken) return {};
  try {
    frame->slot = map(*taken);
  } catch (...) {
    connection_->reject(taken->ticket);
    throw;
  }
  frame->importer = shared_from_this();
  frame->ticket = taken->ticket;
  frame->entry = std::move(taken->entry);
  frame->address = address_;
  frame->stream_id = connection_->welcome().stream_id;
  frame->has_events = frame->slot->written != nullptr;
  frame->dropped_before = taken->dropped_before;

  last_sequence_ = frame->entry.sequence;
  last_slot_ = frame->slot;
  ++referenced_;
  ++counters_->delivered;
  counters_->latency_ns = std::max<int64_t>(now_ns() - frame->entry.publish_time_ns, 0);
  return Frame(std::move(frame));
}

void FrameImporter::import_new_slots() {
  while (const std::optional<NewSlot> sent = connection_->take_new_slot()) import(*sent);
}

std::shared_ptr<MappedSlot> FrameImporter::import(const NewSlot& sent) {
  const link::AddSlot& description = sent.description;
  auto slot = copier_->share(std::make_unique<MappedSlot>());
  slot->block = copier_->allocator().import(sent.fd, description.size);
  if (waiter_) slot->written = waiter_->open_event(description.event);
  connection_->set_mapped(description.id, slot);
  probe::step("consumer.mapped-slot");
  return slot;
}

std::shared_ptr<MappedSlot> FrameImporter::map(FrameConnection::Taken& taken) {
  const Layout& layout = taken.entry.format->layout;
  const std::optional<NewSlot>& sent = taken.slot.unmapped;
  if (sent && sent->description.size / 2 > copier_->allocator().block_size(layout.size))
    violation("it sent a slot far larger than its frame");
  std::shared_ptr<MappedSlot> slot = sent ? import(*sent) : std::move(taken.slot.mapped);
  if (layout.size > slot->block->size()) violation("it describes planes outside the slot");
  return slot;
}

void FrameImporter::complete_releases() const {
  if (copier_->completions()) copier_->completions()->poll();
}

Progress progress_of(const TimelineReader& timeline, uint64_t sequence,
                     const cuda::OwnedEvent* event) {
  if (!event) return timeline.progress(sequence);
  if (cuda::has_happened(*event))
    return timeline.is_torn(sequence) ? Progress::unfinished : Progress::finished;
  return timeline.producer_lost() ? Progress::unfinished : Progress::pending;
}

}  // namespace cudaring::frames
