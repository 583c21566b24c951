#include "frames/consumer/connection.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/probe.hpp"

namespace cudaring::consumer {
namespace {

ring::Welcome checked(ring::Welcome welcome) {
  if (welcome.max_slots == 0 || welcome.max_slots > limits::slots ||
      welcome.memory > Memory::cuda || welcome.sync_mode > SyncMode::stream) {
    violation("its welcome is malformed");
  }
  return welcome;
}

std::shared_ptr<const os::Mapping> map_page(const os::Fd& fd, const ring::Terms& terms) {
  const size_t size = round_up(ring::Page::size(terms.cell_count()), os::page_size());
  return std::make_shared<const os::Mapping>(fd, size, os::Access::read_write);
}

}  // namespace

Connection::Connection(control::Admission admission, const ring::Terms& terms,
                       std::shared_ptr<const control::Wakeups> wakeups,
                       std::shared_ptr<control::Counters> counters)
    : welcome_(checked(std::move(admission.welcome))),
      terms_(terms),
      wakeups_(std::move(wakeups)),
      counters_(std::move(counters)),
      doorbell_(map_page(admission.fds[1], terms), os::Doorbell(std::move(admission.fds[2]))),
      timeline_(std::make_shared<TimelineReader>(page(), welcome_)),
      socket_(std::move(admission.socket)),
      queue_(ring::Page(page()->data(), terms.cell_count()), terms.max_held,
             welcome_.first_sequence),
      entries_(std::move(admission.fds[0]), welcome_.max_slots, admission.clock_offset_ns),
      slots_(welcome_.max_slots) {
  if (const auto& [group, tag] = wakeups_->reader.member(); group)
    group->sources.add_edge_triggered(doorbell_.fd(), tag);
}

// Taking and releasing frames.

std::optional<ring::OfferQueue::Ticket> Connection::next_offer() const {
  if (!taking_) return std::nullopt;
  auto offer = queue_.oldest_offer();
  if (offer && outcome_ && outcome_->lost) {
    // Only a lossless consumer still takes a dead producer's frames, and only those that are whole.
    const bool knowable = welcome_.memory == Memory::host || welcome_.sync_mode != SyncMode::event;
    if (!knowable || !timeline_->is_written(offer->cell.sequence)) return std::nullopt;
  }
  return offer;
}

Connection::State Connection::state() {
  const Lock lock(mutex_);
  // Read first: the end is marked after the last offer, except that of a last frame to a newcomer.
  const bool ended =
      entries_.ended() && (!welcome_.starts_with_last_frame ||
                           doorbell_.header().last_offered >= welcome_.first_sequence);
  if (next_offer()) {
    reader_wants_release_ = queue_.full();
    return reader_wants_release_ ? State::full : State::ready;
  }
  if (!outcome_) return ended && fault_.empty() ? State::ended : State::empty;
  stop_taking();
  return State::over;
}

/// Counts all that was meant for this consumer after its last frame as dropped.
void Connection::stop_taking() {
  if (!std::exchange(taking_, false)) return;
  const ring::PageHeader& header = doorbell_.header();
  const uint64_t last = std::max(header.last_offered.load(), header.last_withheld.load());
  if (last > queue_.last_taken()) counters_->dropped += last - queue_.last_taken();
  slots_.discard_all();
  wakeups_->connection_thread.signal();
}

std::optional<Connection::Taken> Connection::take() {
  const Lock lock(mutex_);
  const auto offer = next_offer();
  if (!offer || queue_.full()) return std::nullopt;
  probe::step("consumer.found-offer");
  const uint64_t previous = queue_.last_taken();
  if (!queue_.take(*offer)) return std::nullopt;
  probe::step("consumer.took");
  doorbell_.wake_producer();

  const uint64_t dropped_before = offer->cell.sequence - previous - 1;
  counters_->dropped += dropped_before;
  try {
    ring::Entry entry = last_entry_ && last_entry_->sequence == offer->cell.sequence
                            ? *last_entry_
                            : entries_.read(offer->cell);
    if (!slots_.has(entry.slot_id)) receive_slots();  // A slot is sent before the offer.
    if (entry.verdict) timeline_->watch(entry.sequence, *entry.verdict);
    if (timeline_->is_torn(entry.sequence)) {
      drop(*offer);
      left_out_ += dropped_before + 1;
      return std::nullopt;
    }
    SlotInbox::Slot slot = slots_.claim(entry.slot_id);
    return Taken{*offer, std::move(entry), dropped_before + std::exchange(left_out_, 0),
                 std::move(slot)};
  } catch (...) {
    drop(*offer);
    throw;
  }
}

void Connection::set_mapped(uint64_t slot_id, const std::shared_ptr<MappedSlot>& mapped) {
  const Lock lock(mutex_);
  if (taking_) slots_.set_mapped(slot_id, mapped);
}

void Connection::reject(const ring::OfferQueue::Ticket& ticket) {
  const Lock lock(mutex_);
  drop(ticket);
}

void Connection::drop(const ring::OfferQueue::Ticket& ticket) {
  timeline_->unwatch(ticket.cell.sequence);
  queue_.release(ticket);
  ++counters_->dropped;
}

size_t Connection::queued() const {
  const Lock lock(mutex_);
  return taking_ ? queue_.offers() : 0;
}

void Connection::release(const ring::OfferQueue::Ticket& ticket) {
  const Lock lock(mutex_);
  const uint64_t sequence = ticket.cell.sequence;
  timeline_->unwatch(sequence);
  if (timeline_->is_torn(sequence) && !outcome_) {
    torn_.push_back(sequence);
    wakeups_->connection_thread.signal();
  }
  probe::step("consumer.releasing");
  queue_.release(ticket);
  probe::step("consumer.released");
  if (std::exchange(reader_wants_release_, false)) wakeups_->reader.signal();
}

bool Connection::holds(uint64_t sequence) const {
  const Lock lock(mutex_);
  return std::ranges::binary_search(queue_.held(), sequence);
}

std::vector<uint64_t> Connection::held() const {
  const Lock lock(mutex_);
  return queue_.held();
}

std::vector<std::byte> Connection::final_stream_data() const {
  const Lock lock(mutex_);
  return entries_.final_stream_data();
}

// The slots that come over the socket.

void Connection::unmap_discarded_slots() {
  MappedSlots slots;  // Destroyed after the lock, since that runs the application's slot_cache().
  const Lock lock(mutex_);
  slots = slots_.take_discarded();
}

int Connection::socket_fd() const {
  const Lock lock(mutex_);
  return socket_.fd();
}

void Connection::read_messages() {
  const Lock lock(mutex_);
  if (!is_in_group() || socket_.hung_up()) return receive_slots();
  has_unread_messages_ = true;
  wakeups_->reader.signal();
}

std::optional<NewSlot> Connection::take_new_slot() {
  if (!is_in_group()) return std::nullopt;
  const Lock lock(mutex_);
  if (has_unread_messages_) {
    receive_slots();
    has_unread_messages_ = false;
    wakeups_->connection_thread.signal();
  }
  return taking_ ? slots_.claim_any_unmapped() : std::nullopt;
}

void Connection::receive_slots() {
  // An honest producer never has this many messages in flight. The bound cuts a flood short.
  for (uint32_t count = 0; count < 2 * limits::slots && fault_.empty(); ++count) {
    std::optional<control::ProducerSocket::Received> received = socket_.receive();
    if (!received) return;
    auto* const added = std::get_if<ring::AddSlot>(&received->message);
    if (received->fds.size() != (added ? 1 : 0))
      violation("it sent the wrong number of file descriptors");
    if (added) {
      slots_.add({std::move(*added), std::move(received->fds[0])});
      probe::step("consumer.got-slot");
    } else if (const auto* const removed = std::get_if<ring::RemoveSlot>(&received->message)) {
      slots_.remove(removed->id);
      if (slots_.has_discarded()) wakeups_->connection_thread.signal();
    } else {
      violation("it sent an unexpected message");
    }
  }
}

// The timeline.

bool Connection::has_pending_frame() const {
  const Lock lock(mutex_);
  return !outcome_ && !timeline_->unwritten(queue_.held()).empty();
}

std::vector<uint64_t> Connection::take_torn_frames() {
  const Lock lock(mutex_);
  return std::exchange(torn_, {});
}

void Connection::note_wait() {
  const Lock lock(mutex_);
  if (watchdog_.note_wait()) wakeups_->connection_thread.signal();
}

Deadline Connection::do_chores() {
  unmap_discarded_slots();
  const Lock lock(mutex_);
  if (outcome_) return {};
  if (watchdog_.next_check().passed()) watchdog_.check(timeline_->unwritten(queue_.held()));
  return watchdog_.next_check();
}

// Ending.

void Connection::mark_faulty(const std::string& reason) {
  const Lock lock(mutex_);
  if (!fault_.empty()) return;
  fault_ = printable(reason);
  stop_taking();
  if (outcome_) *outcome_ = {.lost = true, .reason = fault_};
  wakeups_->connection_thread.signal();
}

bool Connection::is_faulty() const {
  const Lock lock(mutex_);
  return !fault_.empty();
}

void Connection::leave() {
  const Lock lock(mutex_);
  if (std::exchange(left_, true)) return;
  stop_taking();
  socket_.say_goodbye();
  probe::step("consumer.said-goodbye");
}

bool Connection::has_left() const {
  const Lock lock(mutex_);
  return left_;
}

Connection::Outcome Connection::disconnect() {
  const Lock lock(mutex_);
  if (outcome_) return *outcome_;
  timeline_->settle();
  Outcome& outcome = outcome_.emplace();
  outcome.unfinished = std::exchange(torn_, {});
  for (const uint64_t sequence : queue_.held()) {
    if (timeline_->progress(sequence) != Progress::finished) outcome.unfinished.push_back(sequence);
  }

  // The producer may have marked the end while its GPU was still writing the last frames.
  const bool complete = entries_.ended() && timeline_->all_offers_written();
  outcome.lost = !fault_.empty() || (!complete && socket_.hung_up());
  outcome.reason = fault_.empty() ? socket_.cause_of_loss() : fault_;
  if (outcome.lost) timeline_->note_producer_lost();
  if (outcome.lost && !terms_.lossless()) stop_taking();  // A dead producer's frames are old.
  if (!fault_.empty()) socket_.say_goodbye();
  if (is_in_group() && socket_.hung_up()) close_descriptors();

  if (const auto unwritten = timeline_->unwritten(queue_.held()); !unwritten.empty()) {
    timeline_->free_streams(unwritten.back());
    stream_freer_.emplace(*timeline_, [this] { return held(); });
  }
  wakeups_->reader.signal();
  return outcome;
}

/// Otherwise a server's restart would double a group's descriptors, until the application has
/// released its last batch. The frame that is still on offer can be taken without them.
void Connection::close_descriptors() {
  try {
    if (const auto offer = next_offer()) last_entry_ = entries_.read(offer->cell);
  } catch (const Error&) {
    return;  // take() will find the same, and report it.
  }
  slots_.discard_unmapped_but(last_entry_ ? last_entry_->slot_id : 0);
  entries_.close();
  socket_.close();
  doorbell_.close();
}

std::optional<Connection::Outcome> Connection::outcome() const {
  const Lock lock(mutex_);
  return outcome_;
}

}  // namespace cudaring::consumer
