#include "frames/producer/producer_state.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "base/fail.hpp"
#include "base/probe.hpp"
#include "cudaring/gpu.hpp"

namespace cudaring::producer {
namespace {

/// A release wakes nobody, so a copy that waits for a slot looks this often.
constexpr std::chrono::milliseconds slot_poll_time{5};

constexpr size_t max_copy_reasons = 32;

std::shared_ptr<const os::SharedMemory> make_ring(uint32_t max_slots) {
  // Fewer slots are no remedy for a lack of descriptors, so try opening one first.
  os::Fd::checked(memfd_create("cudaring-probe", MFD_CLOEXEC), "memfd_create");
  try {
    return std::make_shared<os::SharedMemory>("cudaring-ring", ring::ring_size(max_slots),
                                              os::Access::read);
  } catch (const Error& error) {
    fail(error.code(),
         "No ring for max-slots={}, each of which takes 2 MiB of a sparse file: {}, or lower "
         "max-slots",
         max_slots, error.what());
  }
}

}  // namespace

ProducerState::ProducerState(ProducerOptions options)
    : ProducerBase(options.address, {options.permissions, options.allow_lossless}),
      options_(std::move(options)),
      backend_(options_),
      ring_(make_ring(options_.max_slots)),
      ledger_(options_.max_slots),
      entries_(ring_->mapping.data(), options_.max_slots),
      pool_(ledger_),
      consumers_(options_.address, ledger_, pool_, events_) {
  if (options_.memory || backend_.memory() == Memory::cuda) return;
  if (const std::string warning = gpu_fallback_warning(); !warning.empty())
    options_.on_event ? events_.warn(warning) : log_unreported(warning.c_str());
}

uint32_t ProducerState::count_receiving() const {
  return consumers_.count_receiving();
}

ring::RingReport ProducerState::stats() {
  const Lock lock(mutex_);
  consumers_.collect();
  const int64_t now = now_ns();
  ring::RingReport result = counters_;
  add_own_stats(result);
  result.memory = backend_.memory();
  result.sync_mode = options_.sync_mode;
  result.format = entries_.layout().format;
  result.width = entries_.layout().width;
  result.height = entries_.layout().height;
  result.slots = pool_.count();
  result.bytes = pool_.bytes();
  if (last_frame_ns_ != no_time) result.last_frame_age_ns = now - last_frame_ns_;
  result.max_slots = options_.max_slots;
  result.reserved_slots = ledger_.promised() + ring::writer_share;
  result.ring_bytes = ring_->resident_bytes();
  for (const auto& peer : consumers_.all()) result.ring_bytes += peer->doorbell.page()->size();
  result.peers = consumers_.reports();
  return result;
}

// Slots.

ProducerState::Lending ProducerState::lend_slot(size_t block_size, Use use) {
  const Lock lock(mutex_);
  throw_if_stopped();

  // The writer gets half of what no consumer has been promised, which leaves room for newcomers.
  const uint32_t unpromised = options_.max_slots - ledger_.promised();
  const uint32_t share = std::max(ring::writer_share - 1, unpromised / 2);
  if (use == Use::lend && pool_.lent() >= share) return {.over_share = true};

  int64_t now = now_ns();
  if (early_wakeup_.is_due(now)) {
    EarlyWakeup::alert(consumers_.all());
    now = now_ns();  // Read again, so that waking consumers does not count as the writer's time.
  }
  consumers_.collect();
  return {pool_.lend(block_size, now)};
}

void ProducerState::add_slot(const std::shared_ptr<SlotRecord>& slot) {
  const Lock lock(mutex_);
  pool_.add(slot, now_ns());
  note_activity();
}

uint32_t ProducerState::slot_count() const {
  const Lock lock(mutex_);
  return pool_.count();
}

bool ProducerState::forget_last_frame() {
  const Lock lock(mutex_);
  return ledger_.forget_last();
}

SlotRecords ProducerState::remove_spare_slots() {
  const Lock lock(mutex_);
  consumers_.collect();
  SlotRecords slots = pool_.remove_spare(now_ns());
  for (const auto& slot : slots) consumers_.remove_slot(*slot);
  // The control thread keeps trying what a socket had no room for.
  if (!slots.empty() && consumers_.has_unsent_removals()) events_.wakeup().signal();
  return slots;
}

Status ProducerState::wait_for_slot() {
  const Lock lock(mutex_);
  if (!consumers_.has_lossless()) return Status::dropped;
  if (!interrupted_) changed_.wait(mutex_, Deadline(slot_poll_time));
  return interrupted_ ? Status::interrupted : Status::ok;
}

// Frames.

Obstacle ProducerState::check_room() {
  const Lock lock(mutex_);
  if (stopped_) return {Obstacle::Kind::stopped};
  return unless_interrupted(consumers_.find_lossless_without_room(nullptr));
}

Obstacle ProducerState::begin_frame(const SlotRecord& slot, NewFrame& frame) {
  const Lock lock(mutex_);
  if (stopped_) return {Obstacle::Kind::stopped};
  if (!pool_.contains(slot)) {
    fail(ErrorCode::invalid_argument, "The slot belongs to another producer");
  }
  if (Obstacle obstacle = consumers_.find_lossless_without_room(&slot)) {
    return unless_interrupted(std::move(obstacle));
  }
  frame.sequence = ++last_sequence_;
  consumers_.list_receiving(frame.audience);
  latecomers_.emplace();
  note_activity();
  return {};
}

Peers ProducerState::offer(NewFrame& frame, const SlotRecord& slot, const ring::Description& info) {
  const Lock lock(mutex_);
  throw_if_stopped();
  if (latecomers_ && !latecomers_->empty()) {
    frame.audience.insert(frame.audience.end(), latecomers_->begin(), latecomers_->end());
    return std::exchange(*latecomers_, {});
  }
  latecomers_.reset();
  consumers_.make_room(frame.audience, frame.sequence);
  const uint32_t entry = ledger_.free_entry();
  last_frame_ns_ = now_ns();
  entries_.write(entry, frame.sequence, slot.id, *slot.layout, info, last_frame_ns_, info.origin,
                 info.batched_by);
  if (frame.verdict) frame.verdict->attach({ring_, entries_.verdict_of(entry)});
  ++counters_.frames;
  early_wakeup_.note_offer(slot.last_lent_ns, last_frame_ns_);
  probe::step("producer.described");
  ledger_.keep_as_last(frame.sequence, entry, slot.index);
  consumers_.offer(frame.audience, frame.sequence, entry, slot);
  return {};
}

void ProducerState::skip_frame() {
  const Lock lock(mutex_);
  ++counters_.dropped;
  consumers_.skip(++last_sequence_);
}

void ProducerState::count_copy(std::string_view reason) {
  const std::string key = printable(reason.substr(0, limits::name_bytes));
  const Lock lock(mutex_);
  auto& reasons = counters_.copy_reasons;
  ++reasons[reasons.size() < max_copy_reasons || reasons.contains(key) ? key : "other"];
  ++counters_.copies;
}

void ProducerState::end_stream(Bytes stream_data) {
  const Lock lock(mutex_);
  throw_if_stopped();
  consumers_.flush_backlogs();
  entries_.mark_ended(stream_data);
  probe::step("producer.ended");
  for (const auto& peer : consumers_.all()) peer->doorbell.wake_consumer();
}

Obstacle ProducerState::check_all_taken() {
  const Lock lock(mutex_);
  if (stopped_) return {Obstacle::Kind::stopped};
  return unless_interrupted(consumers_.find_lossless_with_frames());
}

// Consumers.

uint64_t ProducerState::admit(const std::shared_ptr<Peer>& peer, const ring::Hello& hello,
                              const std::function<size_t(Start)>& send_welcome) {
  const Lock lock(mutex_);
  consumers_.check_room(hello.terms, options_.max_slots);
  Start start{last_sequence_ + 1, false};
  if (const auto& last = ledger_.last(); hello.wants_last_frame && (latecomers_ || last)) {
    start = {latecomers_ ? last_sequence_ : last->sequence, true};
  }
  peer->doorbell.header().timeline = static_cast<uint32_t>(start.sequence - 1);
  peer->doorbell.header().last_offered = start.sequence - 1;
  const size_t descriptors_sent = send_welcome(start);
  if (descriptors_sent == 0) return 0;
  consumers_.add(peer, hello.terms, descriptors_sent);
  notify_waiters();
  if (!start.is_last_frame) return 0;
  latecomers_ ? latecomers_->push_back(peer) : consumers_.queue_last_frame(*peer);
  return latecomers_ ? 0 : start.sequence;
}

control::Peers ProducerState::peers() const {
  const Lock lock(mutex_);
  return {consumers_.all().begin(), consumers_.all().end()};
}

void ProducerState::let_leave(control::Peer& peer) {
  const Lock lock(mutex_);
  consumers_.let_leave(static_cast<Peer&>(peer));
  note_activity();
  notify_waiters();
}

void ProducerState::mark_faulty(control::Peer& peer, const Error& error) {
  const Lock lock(mutex_);
  consumers_.mark_faulty(static_cast<Peer&>(peer), error);
}

bool ProducerState::tend(control::Peer& peer, bool hung_up) {
  auto& consumer = static_cast<Peer&>(peer);
  const Lock lock(mutex_);
  const bool all_sent = consumers_.resume_sending(consumer);
  if (!hung_up && !ConsumerSet::is_faulty(consumer)) return !all_sent;
  consumers_.remove(consumer);
  note_activity();
  notify_waiters();
  return false;
}

control::Peers ProducerState::remove_consumers() {
  const Lock lock(mutex_);
  latecomers_.reset();
  const Peers removed = consumers_.remove_all();
  return {removed.begin(), removed.end()};
}

// The control thread's sleep.

ProducerState::Chores ProducerState::chores() const {
  const Lock lock(mutex_);
  return {activity_, pool_.may_have_spare()};
}

void ProducerState::note_activity() {
  ++activity_;
  if (!std::exchange(active_, true)) events_.wakeup().signal();
}

bool ProducerState::is_active() const {
  const Lock lock(mutex_);
  return active_;
}

void ProducerState::rest(uint64_t activity) {
  const Lock lock(mutex_);
  if (activity == activity_) active_ = false;
}

// Stopping.

void ProducerState::mark_closed() {
  const Lock lock(mutex_);
  if (const auto& last = ledger_.last()) {
    for (const auto& peer : consumers_.all())
      Peer::mark_written(*peer->doorbell.page(), last->sequence);
  }
  consumers_.flush_backlogs();
  entries_.mark_ended({});
}

SlotRecords ProducerState::remove_slots() {
  const Lock lock(mutex_);
  return pool_.remove_all();
}

}  // namespace cudaring::producer
