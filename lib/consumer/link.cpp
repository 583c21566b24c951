#include "consumer/link.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/probe.hpp"
#include "os/thread.hpp"

namespace cudaring::consumer {
namespace {

using namespace std::chrono_literals;

/// A producer that lives but never finishes a frame would hang this process's streams.
constexpr auto longest_write = 10s;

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
      entries_(ring_.data(), welcome_.max_slots) {}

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
    if (!terms_.lossless() || !knowable || !is_written(offer->cell.sequence)) return std::nullopt;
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
    taken.new_slot = claim_slot(taken.entry.slot_id);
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

std::optional<Link::NewSlot> Link::claim_slot(uint64_t id) {
  if (mapped_slots_.contains(id)) return std::nullopt;
  if (!new_slots_.contains(id)) read_messages_locked();  // It was sent before the offer.
  auto node = new_slots_.extract(id);
  if (!node) violation("it offered a frame in a slot that it has not sent");
  mapped_slots_.insert(id);
  return std::move(node.mapped());
}

std::vector<uint64_t> Link::take_removed_slots() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(removed_slots_, {});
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
    const uint64_t id = added->id;
    if (new_slots_.size() + mapped_slots_.size() >= welcome_.max_slots ||
        mapped_slots_.contains(id) ||
        !new_slots_.emplace(id, NewSlot{std::move(*added), std::move(fds[0])}).second) {
      violation("it sent too many slots, or one twice");
    }
    probe::step("consumer.got-slot");
  } else if (const auto* const removed = std::get_if<ring::RemoveSlot>(&message)) {
    if (mapped_slots_.erase(removed->id) != 0) {
      removed_slots_.push_back(removed->id);
      wakeups_->reader.signal();
    } else if (new_slots_.erase(removed->id) == 0) {
      violation("it removed a slot that it has not sent");
    }
  } else if (const auto* const refusal = std::get_if<ring::Refusal>(&message)) {
    condemn_locked(refusal->reason.empty() ? "it hung up" : refusal->reason);
  } else if (!std::holds_alternative<ring::Unknown>(message) ||
             ++unknown_messages_ > max_unknown_messages) {
    violation("it sent an unexpected message");
  }
}

// The timeline.

bool Link::Timeline::reached(uint64_t sequence) const {
  // The comparison is cyclic, like the GPU's. It would go wrong for a very old frame.
  constexpr uint64_t long_ago = uint64_t{1} << 30;
  return static_cast<int32_t>(value - static_cast<uint32_t>(sequence)) >= 0 ||
         last_offered > sequence + long_ago;
}

Link::Timeline Link::read_timeline() const {
  return {header_.timeline.load(), header_.last_offered.load()};
}

bool Link::is_written(uint64_t sequence) const {
  if (welcome_.memory == Memory::host || welcome_.sync_mode != SyncMode::timeline) return true;
  return (outcome_ ? final_timeline_ : read_timeline()).reached(sequence);
}

std::vector<uint64_t> Link::unwritten_frames() const {
  std::vector<uint64_t> frames = taker_.held();
  std::erase_if(frames, [&](uint64_t sequence) { return is_written(sequence); });
  return frames;
}

Progress Link::progress(uint64_t sequence) const {
  const std::scoped_lock lock(mutex_);
  if (is_written(sequence)) return Progress::finished;
  return outcome_ ? Progress::unfinished : Progress::pending;
}

bool Link::has_pending_frame() const {
  const std::scoped_lock lock(mutex_);
  return !outcome_ && !unwritten_frames().empty();
}

void Link::note_wait() {
  const std::scoped_lock lock(mutex_);
  waited_since_watch_ = true;
  if (!std::exchange(watched_, true)) wakeups_->connector.signal();
}

bool Link::watched() const {
  const std::scoped_lock lock(mutex_);
  return watched_;
}

bool Link::watch_timeline() {
  const std::scoped_lock lock(mutex_);
  const std::vector<uint64_t> pending = unwritten_frames();
  const bool waited = std::exchange(waited_since_watch_, false);
  if (!pending.empty()) {
    if (std::exchange(pending_sequence_, pending[0]) != pending[0]) {
      pending_deadline_ = Deadline(longest_write);
    } else if (pending_deadline_.passed()) {
      condemn_locked(concat("it did not finish a frame in ", longest_write.count(), " s"));
    }
  }
  return watched_ = waited || !pending.empty();
}

// Ending.

void Link::condemn(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  condemn_locked(reason);
}

void Link::condemn_locked(const std::string& reason) {
  if (!fault_.empty()) return;
  fault_ = printable(reason);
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
  final_timeline_ = read_timeline();
  Outcome& outcome = outcome_.emplace();
  outcome.unfinished = unwritten_frames();

  // A stream may have been marked as ended with GPU work still to run.
  const bool complete = entries_.ended() && is_written(final_timeline_.last_offered);
  outcome.lost = !fault_.empty() || (!complete && socket_.hung_up());
  outcome.reason = fault_.empty() ? "it died" : fault_;
  if (outcome.lost && !left_ && !terms_.lossless()) outcome.undelivered = taker_.offers();
  if (!fault_.empty() && !left_) (void)socket_.send(ring::encode(ring::Goodbye{}));

  if (!outcome.unfinished.empty()) {
    header_.timeline.store(static_cast<uint32_t>(outcome.unfinished.back()));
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
    const std::vector<uint64_t> frames = unwritten_frames();
    if (frames.empty()) return;
    header_.timeline.store(static_cast<uint32_t>(frames.back()));
    destroyed_.wait_for(lock, pause);
  }
}

std::optional<Link::Outcome> Link::outcome() const {
  const std::scoped_lock lock(mutex_);
  return outcome_;
}

}  // namespace cudaring::consumer
