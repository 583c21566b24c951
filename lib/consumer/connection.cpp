#include "consumer/connection.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/probe.hpp"
#include "os/thread.hpp"

namespace cudaring::consumer {
namespace {

using namespace std::chrono_literals;

constexpr uint32_t max_unknown_messages = 64;

ring::Welcome checked(ring::Welcome welcome, const std::vector<os::Fd>& fds) {
  if (welcome.version < ring::oldest_version || welcome.version > ring::newest_version) {
    violation("it chose protocol version {}, which was not offered", welcome.version);
  }
  if (fds.size() != 3 || welcome.max_slots == 0 || welcome.max_slots > limits::slots ||
      welcome.first_sequence == 0 || welcome.memory > Memory::cuda ||
      welcome.sync_mode > SyncMode::stream) {
    violation("its welcome is malformed");
  }
  return welcome;
}

}  // namespace

Connection::Connection(os::Socket socket, ring::Welcome welcome, std::vector<os::Fd> fds,
                       const ring::Terms& terms, int64_t clock_offset_ns,
                       std::shared_ptr<const Wakeups> wakeups, std::shared_ptr<Counters> counters)
    : socket_(std::move(socket)),
      welcome_(checked(std::move(welcome), fds)),
      terms_(terms),
      wakeups_(std::move(wakeups)),
      counters_(std::move(counters)),
      page_(std::make_shared<const os::Mapping>(
          fds[1], round_up(ring::Page::size(terms.cell_count()), os::page_size()),
          os::Access::read_write)),
      doorbell_(std::move(fds[2])),
      header_(*reinterpret_cast<ring::PageHeader*>(page_->data())),
      timeline_(std::make_shared<TimelineReader>(page_, welcome_)),
      queue_(ring::Page(page_->data(), terms.cell_count()), terms.max_held,
             welcome_.first_sequence),
      entries_(std::move(fds[0]), welcome_.max_slots, clock_offset_ns),
      slots_(welcome_.max_slots) {}

Connection::~Connection() {
  {
    const std::scoped_lock lock(mutex_);
    destroying_ = true;
  }
  destroyed_.notify_one();
  os::finish_thread(stream_freer_);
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
  const std::scoped_lock lock(mutex_);
  const bool ended = entries_.ended();  // First, since the end is marked after the last offer.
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
  const uint64_t last = std::max(header_.last_offered.load(), header_.last_withheld.load());
  if (last > queue_.last_taken()) counters_->dropped += last - queue_.last_taken();
  slots_.discard_all();
  wakeups_->connector.signal();
}

std::optional<Connection::Taken> Connection::take() {
  const std::scoped_lock lock(mutex_);
  const auto offer = next_offer();
  if (!offer || queue_.full()) return std::nullopt;
  probe::step("consumer.found-offer");
  const uint64_t previous = queue_.last_taken();
  if (!queue_.take(*offer)) return std::nullopt;
  probe::step("consumer.took");
  if (ring::claim_wakeup(header_.producer_asleep)) doorbell_.ring();

  const uint64_t dropped_before = offer->cell.sequence - previous - 1;
  counters_->dropped += dropped_before;
  try {
    ring::Entry entry = entries_.read(offer->cell);
    if (!slots_.has(entry.slot_id)) read_messages_locked();  // It was sent before the offer.
    SlotInbox::Slot slot = slots_.claim(entry.slot_id);
    return Taken{*offer, std::move(entry), dropped_before, std::move(slot)};
  } catch (...) {
    reject_locked(*offer);
    throw;
  }
}

void Connection::set_mapped(uint64_t slot_id, const std::shared_ptr<MappedSlot>& mapped) {
  const std::scoped_lock lock(mutex_);
  if (taking_) slots_.set_mapped(slot_id, mapped);
}

void Connection::reject(const ring::OfferQueue::Ticket& ticket) {
  const std::scoped_lock lock(mutex_);
  reject_locked(ticket);
}

void Connection::reject_locked(const ring::OfferQueue::Ticket& ticket) {
  queue_.release(ticket);
  ++counters_->dropped;
}

size_t Connection::queued() const {
  const std::scoped_lock lock(mutex_);
  return taking_ ? queue_.offers() : 0;
}

void Connection::release(const ring::OfferQueue::Ticket& ticket) {
  const std::scoped_lock lock(mutex_);
  probe::step("consumer.releasing");
  queue_.release(ticket);
  probe::step("consumer.released");
  if (std::exchange(reader_wants_release_, false)) wakeups_->reader.signal();
}

bool Connection::holds(uint64_t sequence) const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::binary_search(queue_.held(), sequence);
}

uint32_t Connection::held() const {
  const std::scoped_lock lock(mutex_);
  return queue_.held().size();
}

std::vector<std::byte> Connection::final_stream_data() const {
  const std::scoped_lock lock(mutex_);
  return entries_.final_stream_data();
}

void Connection::arm_doorbell() {
  const std::scoped_lock lock(mutex_);
  if (header_.consumer_asleep.exchange(1) == 0) ++rings_asked_;
}

bool Connection::answer_doorbell() {
  const std::optional<size_t> rings = doorbell_.answer();
  const std::scoped_lock lock(mutex_);
  rings_heard_ += rings.value_or(0);
  if (rings_heard_ <= rings_asked_) return rings.has_value();
  mark_faulty_locked("it rings its doorbell unasked");
  return false;
}

// The socket.

void Connection::unmap_discarded_slots() {
  MappedSlots slots;  // Dropped after the lock, since each has a cache of the application's.
  const std::scoped_lock lock(mutex_);
  slots = slots_.take_discarded();
}

void Connection::read_messages() {
  const std::scoped_lock lock(mutex_);
  read_messages_locked();
}

void Connection::read_messages_locked() {
  // More than an honest producer can have in flight, and few enough to outlast a flood.
  for (uint32_t count = 0; count < 2 * limits::slots && fault_.empty(); ++count) {
    std::optional<os::Packet> packet = socket_.receive(ring::max_message_bytes, 1);
    if (!packet) return;
    handle(ring::decode(packet->bytes), std::move(packet->fds));
  }
}

void Connection::handle(ring::Message message, std::vector<os::Fd> fds) {
  auto* const added = std::get_if<ring::AddSlot>(&message);
  if (fds.size() != (added ? 1 : 0)) violation("it sent the wrong number of file descriptors");

  if (added) {
    slots_.add({std::move(*added), std::move(fds[0])});
    probe::step("consumer.got-slot");
  } else if (const auto* const removed = std::get_if<ring::RemoveSlot>(&message)) {
    slots_.remove(removed->id);
    if (slots_.has_discarded()) wakeups_->connector.signal();
  } else if (const auto* const failure = std::get_if<ring::Failure>(&message)) {
    cause_of_death_ = "it failed: " + failure->reason;
    count_unexpected_message();
  } else if (const auto* const refusal = std::get_if<ring::Refusal>(&message)) {
    mark_faulty_locked(refusal->reason.empty() ? "it hung up" : refusal->reason);
  } else if (std::holds_alternative<ring::Unknown>(message)) {
    count_unexpected_message();
  } else {
    violation("it sent an unexpected message");
  }
}

void Connection::count_unexpected_message() {
  if (++unknown_messages_ > max_unknown_messages) violation("it sent an unexpected message");
}

// The timeline.

bool Connection::has_pending_frame() const {
  const std::scoped_lock lock(mutex_);
  return !outcome_ && !timeline_->unwritten(queue_.held()).empty();
}

void Connection::note_wait() {
  const std::scoped_lock lock(mutex_);
  if (watchdog_.note_wait()) wakeups_->connector.signal();
}

bool Connection::watched() const {
  const std::scoped_lock lock(mutex_);
  return watchdog_.running();
}

void Connection::watch_timeline() {
  const std::scoped_lock lock(mutex_);
  watchdog_.check(timeline_->unwritten(queue_.held()));
}

// Ending.

void Connection::mark_faulty(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  mark_faulty_locked(reason);
}

void Connection::mark_faulty_locked(const std::string& reason) {
  if (!fault_.empty()) return;
  fault_ = printable(reason);
  stop_taking();
  if (outcome_) *outcome_ = {.lost = true, .reason = fault_};
  wakeups_->connector.signal();
}

bool Connection::is_faulty() const {
  const std::scoped_lock lock(mutex_);
  return !fault_.empty();
}

void Connection::leave() {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(left_, true)) return;
  stop_taking();
  (void)socket_.send(ring::encode(ring::Goodbye{}));
  probe::step("consumer.said-goodbye");
}

bool Connection::left() const {
  const std::scoped_lock lock(mutex_);
  return left_;
}

Connection::Outcome Connection::disconnect() {
  const std::scoped_lock lock(mutex_);
  if (outcome_) return *outcome_;
  timeline_->settle();
  Outcome& outcome = outcome_.emplace();
  outcome.unfinished = timeline_->unwritten(queue_.held());

  // A stream may have been marked as ended with GPU work still to run.
  const bool complete = entries_.ended() && timeline_->all_offers_written();
  outcome.lost = !fault_.empty() || (!complete && socket_.hung_up());
  outcome.reason = fault_.empty() ? cause_of_death_ : fault_;
  if (outcome.lost) timeline_->note_producer_lost();
  if (outcome.lost && !terms_.lossless()) stop_taking();  // A dead producer's frames are old.
  if (!fault_.empty() && !left_) (void)socket_.send(ring::encode(ring::Goodbye{}));

  if (!outcome.unfinished.empty()) {
    timeline_->free_streams(outcome.unfinished.back());
    stream_freer_ = os::start_thread("cudaring-free", [this] { keep_streams_free(); });
  }
  wakeups_->reader.signal();
  return outcome;
}

/// A write that the producer had enqueued can still land, and set the timeline back. So the store
/// is repeated until the frames are released, which comes after their waits.
void Connection::keep_streams_free() {
  std::unique_lock lock(mutex_);
  for (auto pause = 1ms; !destroying_; pause = std::min(pause * 2, 32ms)) {
    const std::vector<uint64_t> frames = timeline_->unwritten(queue_.held());
    if (frames.empty()) return;
    timeline_->free_streams(frames.back());
    destroyed_.wait_for(lock, pause);
  }
}

std::optional<Connection::Outcome> Connection::outcome() const {
  const std::scoped_lock lock(mutex_);
  return outcome_;
}

}  // namespace cudaring::consumer
