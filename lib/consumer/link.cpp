#include "consumer/link.hpp"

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
    violation("it chose protocol version ", welcome.version, ", which was not offered");
  }
  if (fds.size() != 3 || welcome.max_slots == 0 || welcome.max_slots > limits::slots ||
      welcome.first_sequence == 0 || welcome.memory > Memory::cuda ||
      welcome.sync_mode > SyncMode::stream) {
    violation("its welcome is malformed");
  }
  return welcome;
}

}  // namespace

Link::Link(os::Socket socket, ring::Welcome welcome, std::vector<os::Fd> fds,
           const ring::Terms& terms, std::shared_ptr<const Wakeups> wakeups)
    : socket_(std::move(socket)),
      welcome_(checked(std::move(welcome), fds)),
      terms_(terms),
      wakeups_(std::move(wakeups)),
      ring_(fds[0], ring::ring_size(welcome_.max_slots), os::Access::read),
      page_(std::make_shared<const os::Mapping>(
          fds[1], round_up(ring::Page::size(terms.cell_count()), os::page_size()),
          os::Access::read_write)),
      doorbell_(std::move(fds[2])),
      header_(*reinterpret_cast<ring::PageHeader*>(page_->data())),
      taker_(ring::Page(page_->data(), terms.cell_count()), terms.max_held,
             welcome_.first_sequence),
      entries_(ring_.data(), welcome_.max_slots),
      slots_(welcome_.max_slots),
      writes_(header_, welcome_) {}

Link::~Link() {
  {
    const std::scoped_lock lock(mutex_);
    destroying_ = true;
  }
  destroyed_.notify_one();
  os::finish_thread(stream_freer_);
}

// Taking and releasing frames.

std::optional<ring::Taker::Ticket> Link::next_offer() const {
  if (left_ || !fault_.empty()) return std::nullopt;
  auto offer = taker_.oldest_offer();
  if (offer && outcome_ && outcome_->lost) {
    // A dead producer's frames are old. Only a lossless consumer wants them, if they are whole.
    const bool knowable = welcome_.memory == Memory::host || welcome_.sync_mode != SyncMode::event;
    const bool whole = knowable && writes_.is_written(offer->cell.sequence);
    if (!terms_.lossless() || !whole) return std::nullopt;
  }
  return offer;
}

Link::State Link::state() {
  const std::scoped_lock lock(mutex_);
  const bool ended = entries_.ended();  // First, since the end is marked after the last offer.
  if (next_offer()) {
    reader_wants_release_ = taker_.full();
    return reader_wants_release_ ? State::full : State::ready;
  }
  if (outcome_) return State::over;
  return ended && fault_.empty() ? State::ended : State::empty;
}

std::optional<Link::Taken> Link::take() {
  const std::scoped_lock lock(mutex_);
  const auto offer = next_offer();
  if (!offer || taker_.full()) return std::nullopt;
  probe::step("consumer.found-offer");
  const uint64_t previous = taker_.last_taken();
  if (!taker_.take(*offer)) return std::nullopt;
  probe::step("consumer.took");
  if (ring::claim_wakeup(header_.producer_asleep)) doorbell_.ring();

  try {
    Taken taken{*offer, entries_.read(offer->cell), offer->cell.sequence - previous - 1};
    if (!slots_.has(taken.entry.slot_id)) read_messages_locked();  // It was sent before the offer.
    taken.new_slot = slots_.claim(taken.entry.slot_id);
    return taken;
  } catch (...) {
    taker_.release(*offer);
    throw;
  }
}

void Link::release(const ring::Taker::Ticket& ticket) {
  const std::scoped_lock lock(mutex_);
  probe::step("consumer.releasing");
  taker_.release(ticket);
  probe::step("consumer.released");
  if (std::exchange(reader_wants_release_, false)) wakeups_->reader.signal();
}

bool Link::holds(uint64_t sequence) const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::binary_search(taker_.held(), sequence);
}

uint32_t Link::held() const {
  const std::scoped_lock lock(mutex_);
  return taker_.held().size();
}

std::vector<std::byte> Link::final_stream_data() const {
  const std::scoped_lock lock(mutex_);
  return entries_.final_stream_data();
}

void Link::ask_for_ring() {
  const std::scoped_lock lock(mutex_);
  if (header_.consumer_asleep.exchange(1) == 0) ++rings_asked_;
}

bool Link::answer_doorbell() {
  const std::optional<size_t> rings = doorbell_.answer();
  const std::scoped_lock lock(mutex_);
  rings_heard_ += rings.value_or(0);
  if (rings_heard_ <= rings_asked_) return rings.has_value();
  condemn_locked("it rings its doorbell unasked");
  return false;
}

// The socket.

std::vector<uint64_t> Link::take_removed_slots() {
  const std::scoped_lock lock(mutex_);
  return slots_.take_removed();
}

void Link::read_messages() {
  const std::scoped_lock lock(mutex_);
  read_messages_locked();
}

void Link::read_messages_locked() {
  // More than an honest producer can have in flight, and few enough to outlast a flood.
  for (uint32_t count = 0; count < 2 * limits::slots && fault_.empty(); ++count) {
    std::optional<os::Packet> packet = socket_.receive(ring::max_message_bytes, 1);
    if (!packet) return;
    handle(ring::decode(packet->bytes), std::move(packet->fds));
  }
}

void Link::handle(ring::Message message, std::vector<os::Fd> fds) {
  auto* const added = std::get_if<ring::AddSlot>(&message);
  if (fds.size() != (added ? 1 : 0)) violation("it sent the wrong number of file descriptors");

  if (added) {
    slots_.add({std::move(*added), std::move(fds[0])});
    probe::step("consumer.got-slot");
  } else if (const auto* const removed = std::get_if<ring::RemoveSlot>(&message)) {
    if (slots_.remove(removed->id)) wakeups_->reader.signal();
  } else if (const auto* const refusal = std::get_if<ring::Refusal>(&message)) {
    condemn_locked(refusal->reason.empty() ? "it hung up" : refusal->reason);
  } else if (!std::holds_alternative<ring::Unknown>(message) ||
             ++unknown_messages_ > max_unknown_messages) {
    violation("it sent an unexpected message");
  }
}

// The timeline.

Progress Link::progress(uint64_t sequence) const {
  const std::scoped_lock lock(mutex_);
  if (writes_.is_written(sequence)) return Progress::finished;
  return outcome_ ? Progress::unfinished : Progress::pending;
}

bool Link::has_pending_frame() const {
  const std::scoped_lock lock(mutex_);
  return !outcome_ && !writes_.unwritten(taker_.held()).empty();
}

void Link::note_wait() {
  const std::scoped_lock lock(mutex_);
  if (writes_.note_wait()) wakeups_->connector.signal();
}

bool Link::watched() const {
  const std::scoped_lock lock(mutex_);
  return writes_.watched();
}

void Link::watch_timeline() {
  const std::scoped_lock lock(mutex_);
  writes_.watch(taker_.held());
}

// Ending.

void Link::condemn(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  condemn_locked(reason);
}

void Link::condemn_locked(const std::string& reason) {
  if (!fault_.empty()) return;
  fault_ = printable(reason);
  slots_.discard_unclaimed();
  if (outcome_) *outcome_ = {.lost = true, .reason = fault_};
  wakeups_->connector.signal();
}

bool Link::condemned() const {
  const std::scoped_lock lock(mutex_);
  return !fault_.empty();
}

void Link::leave() {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(left_, true)) return;
  (void)socket_.send(ring::encode(ring::Goodbye{}));
  probe::step("consumer.said-goodbye");
}

bool Link::left() const {
  const std::scoped_lock lock(mutex_);
  return left_;
}

Link::Outcome Link::sever() {
  const std::scoped_lock lock(mutex_);
  if (outcome_) return *outcome_;
  writes_.settle();
  Outcome& outcome = outcome_.emplace();
  outcome.unfinished = writes_.unwritten(taker_.held());

  // A stream may have been marked as ended with GPU work still to run.
  const bool complete = entries_.ended() && writes_.all_offers_written();
  outcome.lost = !fault_.empty() || (!complete && socket_.hung_up());
  outcome.reason = fault_.empty() ? "it died" : fault_;
  if (outcome.lost && !left_ && !terms_.lossless()) outcome.undelivered = taker_.offers();
  if (outcome.lost && !terms_.lossless()) slots_.discard_unclaimed();
  if (!fault_.empty() && !left_) (void)socket_.send(ring::encode(ring::Goodbye{}));

  if (!outcome.unfinished.empty()) {
    writes_.free_streams(outcome.unfinished.back());
    stream_freer_ = os::start_thread("cudaring-free", [this] { keep_streams_free(); });
  }
  wakeups_->reader.signal();
  return outcome;
}

/// A write that the producer had enqueued can still land, and set the timeline back. So the store
/// is repeated until the frames are released, which comes after their waits.
void Link::keep_streams_free() {
  std::unique_lock lock(mutex_);
  for (auto pause = 1ms; !destroying_; pause = std::min(pause * 2, 32ms)) {
    const std::vector<uint64_t> frames = writes_.unwritten(taker_.held());
    if (frames.empty()) return;
    writes_.free_streams(frames.back());
    destroyed_.wait_for(lock, pause);
  }
}

std::optional<Link::Outcome> Link::outcome() const {
  const std::scoped_lock lock(mutex_);
  return outcome_;
}

}  // namespace cudaring::consumer
