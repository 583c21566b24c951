#include "frames/consumer/connection.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/probe.hpp"

namespace cudaring::frames {
namespace {

link::Admission& checked(link::Admission& admission) {
  const link::Welcome& welcome = admission.welcome;
  if (welcome.max_slots == 0 || welcome.max_slots > limits::slots ||
      welcome.memory > Memory::cuda || welcome.sync_mode > SyncMode::stream) {
    violation("its welcome is malformed");
  }
  return admission;
}

}  // namespace

FrameConnection::FrameConnection(link::Admission admission, const link::Terms& terms,
                                 std::shared_ptr<const link::Wakeups> wakeups,
                                 std::shared_ptr<link::Counters> counters)
    : link(checked(admission), CellPage::size(terms.cell_count()), std::move(wakeups),
           std::move(counters), [this] { drop_the_rest(); }),
      welcome_(std::move(admission.welcome)),
      terms_(terms),
      timeline_(std::make_shared<TimelineReader>(page(), welcome_)),
      queue_(CellPage(page()->data(), terms.cell_count()), terms.max_held, welcome_.first_sequence),
      entries_(std::move(admission.fds[0]), welcome_.max_slots, admission.clock_offset_ns),
      slots_(welcome_.max_slots) {
  if (const auto& [group, tag] = link.wakeups->reader.member(); group)
    group->sources.add_edge_triggered(link.doorbell.fd(), tag);
}

// Taking and releasing frames.

std::optional<OfferQueue::Ticket> FrameConnection::next_offer() const {
  if (!link.state().is_taking) return std::nullopt;
  auto offer = queue_.oldest_offer();
  if (offer && link.state().outcome && link.state().outcome->lost) {
    // Only a lossless consumer still takes a dead producer's frames, and only those that are whole.
    const bool knowable = welcome_.memory == Memory::host || welcome_.sync_mode != SyncMode::event;
    if (!knowable || !timeline_->is_written(offer->cell.sequence)) return std::nullopt;
  }
  return offer;
}

FrameConnection::State FrameConnection::state() {
  const Lock lock(link.mutex);
  // Read this first: the end is marked after every offer, except the one for Join::last.
  const bool ended =
      entries_.ended() && (!welcome_.starts_with_last_frame ||
                           link.doorbell.header().last_offered >= welcome_.first_sequence);
  if (next_offer()) {
    reader_wants_release_ = queue_.full();
    return reader_wants_release_ ? State::full : State::ready;
  }
  if (!link.state().outcome)
    return ended && link.state().fault.empty() ? State::ended : State::empty;
  link.stop_taking();
  return State::over;
}

/// Counts every frame that was published to this consumer after the last one taken as dropped.
void FrameConnection::drop_the_rest() {
  link.mutex.assume_held();
  const link::PageHeader& header = link.doorbell.header();
  const uint64_t last = std::max(header.last_offered.load(), header.last_withheld.load());
  if (last > queue_.last_taken()) link.counters->dropped += last - queue_.last_taken();
  slots_.discard_all();
}

std::optional<FrameConnection::Taken> FrameConnection::take() {
  const Lock lock(link.mutex);
  const auto offer = next_offer();
  if (!offer || queue_.full()) return std::nullopt;
  probe::step("consumer.found-offer");
  const uint64_t previous = queue_.last_taken();
  if (!queue_.take(*offer)) return std::nullopt;
  probe::step("consumer.took");
  link.doorbell.wake_producer();

  const uint64_t dropped_before = offer->cell.sequence - previous - 1;
  link.counters->dropped += dropped_before;
  try {
    Entry entry = last_entry_ && last_entry_->sequence == offer->cell.sequence
                      ? *last_entry_
                      : entries_.read(offer->cell);
    if (!slots_.has(entry.slot_id)) receive_slots();  // A slot is sent before the offer.
    if (entry.verdict) timeline_->watch(entry.sequence, *entry.verdict);
    if (timeline_->is_torn(entry.sequence) && !is_in_group()) {
      drop(*offer);
      left_out_ += dropped_before + 1;
      return std::nullopt;
    }
    SlotInbox::Slot slot = slots_.claim(entry.slot_id);
    return Taken{*offer, std::move(entry), dropped_before + std::exchange(left_out_, 0),
                 std::move(slot)};
  } catch (...) {
    drop(*offer);
    // A producer reuses the entries of a consumer that it has evicted. Its Refusal, which this
    // throws, then has the real cause.
    receive_slots();
    throw;
  }
}

void FrameConnection::set_mapped(uint64_t slot_id, const std::shared_ptr<MappedSlot>& mapped) {
  const Lock lock(link.mutex);
  if (link.state().is_taking) slots_.set_mapped(slot_id, mapped);
}

void FrameConnection::reject(const OfferQueue::Ticket& ticket) {
  const Lock lock(link.mutex);
  drop(ticket);
}

void FrameConnection::drop(const OfferQueue::Ticket& ticket) {
  timeline_->unwatch(ticket.cell.sequence);
  queue_.release(ticket);
  ++link.counters->dropped;
}

size_t FrameConnection::queued() const {
  const Lock lock(link.mutex);
  return link.state().is_taking ? queue_.offers() : 0;
}

void FrameConnection::release(const OfferQueue::Ticket& ticket) {
  const Lock lock(link.mutex);
  const uint64_t sequence = ticket.cell.sequence;
  timeline_->unwatch(sequence);
  if (timeline_->is_torn(sequence) && !link.state().outcome) {
    torn_.push_back(sequence);
    link.wakeups->connection_task.signal();
  }
  probe::step("consumer.releasing");
  queue_.release(ticket);
  probe::step("consumer.released");
  if (std::exchange(reader_wants_release_, false)) link.wakeups->reader.signal();
}

bool FrameConnection::holds(uint64_t sequence) const {
  const Lock lock(link.mutex);
  return std::ranges::binary_search(queue_.held(), sequence);
}

std::vector<uint64_t> FrameConnection::held() const {
  const Lock lock(link.mutex);
  return queue_.held();
}

std::vector<std::byte> FrameConnection::final_stream_data() const {
  const Lock lock(link.mutex);
  return entries_.final_stream_data();
}

// The slots that come over the socket.

void FrameConnection::unmap_discarded_slots() {
  MappedSlots slots;  // Destroyed after unlocking, since that destroys the caller's slot_cache().
  const Lock lock(link.mutex);
  slots = slots_.take_discarded();
}

void FrameConnection::read_messages() {
  const Lock lock(link.mutex);
  if (!is_in_group() || link.hung_up()) return receive_slots();
  has_unread_messages_ = true;
  link.wakeups->reader.signal();
}

std::optional<NewSlot> FrameConnection::take_new_slot() {
  if (!is_in_group()) return std::nullopt;
  const Lock lock(link.mutex);
  if (has_unread_messages_) {
    receive_slots();
    has_unread_messages_ = false;
    link.wakeups->connection_task.signal();
  }
  return link.state().is_taking ? slots_.claim_any_unmapped() : std::nullopt;
}

void FrameConnection::receive_slots() {
  // Guards against a flood. A well-behaved producer never has this many messages in flight.
  for (uint32_t count = 0; count < 2 * limits::slots; ++count) {
    std::optional<link::Link::Received> received = link.receive();
    if (!received) return;
    auto* const added = std::get_if<link::AddSlot>(&received->message);
    if (received->fds.size() != (added ? 1 : 0))
      violation("it sent the wrong number of file descriptors");
    if (added) {
      slots_.add({std::move(*added), std::move(received->fds[0])});
      probe::step("consumer.got-slot");
    } else if (const auto* const removed = std::get_if<link::RemoveSlot>(&received->message)) {
      slots_.remove(removed->id);
      if (slots_.has_discarded()) link.wakeups->connection_task.signal();
    } else {
      violation("it sent an unexpected message");
    }
  }
}

// The timeline.

bool FrameConnection::has_pending_frame() const {
  const Lock lock(link.mutex);
  return !link.state().outcome && !timeline_->unwritten(queue_.held()).empty();
}

std::vector<uint64_t> FrameConnection::take_torn_frames() {
  const Lock lock(link.mutex);
  return std::exchange(torn_, {});
}

void FrameConnection::note_wait() {
  const Lock lock(link.mutex);
  if (watchdog_.note_wait()) link.wakeups->connection_task.signal();
}

Deadline FrameConnection::do_chores() {
  unmap_discarded_slots();
  const Lock lock(link.mutex);
  if (link.state().outcome) return {};
  if (watchdog_.next_check().passed()) watchdog_.check(timeline_->unwritten(queue_.held()));
  return std::min(watchdog_.next_check(), beat());
}

/// Returns when the next heartbeat is due. That is the same moment for all connections, so a
/// process with many of them wakes only once.
Deadline FrameConnection::beat() const {
  if (!welcome_.wants_heartbeat) return {};
  const Timeout now(now_ns());
  link.doorbell.header().heartbeat = static_cast<uint32_t>(now / link::heartbeat_period);
  return Deadline(link::heartbeat_period - (now % link::heartbeat_period));
}

// Ending.

link::Outcome FrameConnection::disconnect() {
  const Lock lock(link.mutex);
  if (const auto& earlier = link.state().outcome) return *earlier;
  timeline_->settle();
  std::vector<uint64_t> unfinished = std::exchange(torn_, {});
  for (const uint64_t sequence : queue_.held()) {
    if (timeline_->progress(sequence) != Progress::finished) unfinished.push_back(sequence);
  }
  // The producer may have marked the end while its GPU was still writing the last frames.
  link::Outcome outcome =
      link.end(entries_.ended() && timeline_->all_offers_written(), std::move(unfinished));
  if (outcome.lost) timeline_->note_producer_lost();
  if (outcome.lost && !terms_.lossless()) link.stop_taking();  // A dead producer's frames are old.
  if (is_in_group() && link.hung_up() && !terms_.lossless()) close_descriptors();

  if (const auto unwritten = timeline_->unwritten(queue_.held()); !unwritten.empty()) {
    timeline_->free_streams(unwritten.back());
    stream_freer_.emplace(*timeline_, [this] { return held(); });
  }
  return outcome;
}

/// Closes the descriptors early, or a server's restart would double a WaitGroup's count until the
/// application released its last batch. The frame still on offer can be taken without them.
void FrameConnection::close_descriptors() {
  try {
    if (const auto offer = next_offer()) last_entry_ = entries_.read(offer->cell);
  } catch (const Error&) {
    return;  // take() will hit the same error, and report it.
  }
  slots_.discard_unmapped_but(last_entry_ ? last_entry_->slot_id : 0);
  entries_.close();
  link.close_descriptors();
}

}  // namespace cudaring::frames
