#include "frames/producer/producer_state.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "base/fail.hpp"
#include "base/probe.hpp"
#include "cudaring/gpu.hpp"
#include "link/acceptor.hpp"
#include "os/idle_cores.hpp"

namespace cudaring::frames {
namespace {

/// A release wakes nobody, so a copy that waits for a slot polls at this interval.
constexpr std::chrono::milliseconds slot_poll_time{5};

constexpr size_t max_copy_reasons = 32;

/// How often the GPU is checked and spare slots are looked for, while the producer is active.
constexpr std::chrono::milliseconds chores_period{50};

/// An on-demand producer's source that has been silent for longer has no present picture.
constexpr int64_t longest_silence_ns = 1'000'000'000;

ProducerOptions checked(ProducerOptions options) {
  if (options.sync_mode > SyncMode::stream || options.memory > Memory::cuda)
    fail(ErrorCode::invalid_argument, "Unknown memory or sync mode");
  return options;
}

std::shared_ptr<const os::SharedMemory> make_ring(uint32_t max_slots) {
  check_limit("max-slots", max_slots, limits::slots, "slots");
  if (constexpr uint32_t least = writer_share + 2; max_slots < least)
    fail(ErrorCode::invalid_argument, "max-slots is {}, and even one consumer needs {}", max_slots,
         least);
  // Check for a free descriptor first, or the error below would wrongly advise lowering max-slots.
  os::Fd::checked(memfd_create("cudaring-probe", MFD_CLOEXEC), "memfd_create");
  try {
    return std::make_shared<os::SharedMemory>("cudaring-ring", ring_size(max_slots),
                                              os::Access::read);
  } catch (const Error& error) {
    fail(error.code(),
         "No ring for max-slots={}, each of which takes 2 MiB of a sparse file: {}, or lower "
         "max-slots",
         max_slots, error.what());
  }
}

}  // namespace

FrameProducerState::FrameProducerState(ProducerOptions options)
    : end(options.address, {options.permissions, options.allow_lossless},
          make_ring(options.max_slots)),
      options_(checked(std::move(options))),
      backend_(options_),
      ledger_(options_.max_slots),
      entries_(end.ring->mapping.data(), options_.max_slots),
      pool_(ledger_),
      consumers_(end, ledger_, pool_) {
  if (options_.on_demand) pool_.set_demand(counters_.demand = Demand::nothing);
  if (options_.memory || backend_.memory() == Memory::cuda) return;
  if (const std::string warning = gpu_fallback_warning(); !warning.empty())
    options_.on_event ? end.events.warn(warning) : log_unreported(warning.c_str());
}

ProducerStats FrameProducerState::stats() {
  const Lock lock(end.mutex);
  consumers_.collect();
  const int64_t now = now_ns();
  ProducerStats result = counters_;
  end.add_stats(result);
  result.memory = backend_.memory();
  result.sync_mode = options_.sync_mode;
  result.format = entries_.layout().format;
  result.width = entries_.layout().width;
  result.height = entries_.layout().height;
  result.slots = pool_.count();
  result.bytes = pool_.bytes();
  if (last_frame_ns_ != no_time) result.last_frame_age_ns = now - last_frame_ns_;
  result.max_slots = options_.max_slots;
  result.reserved_slots = ledger_.promised() + writer_share;
  result.ring_bytes = end.ring->resident_bytes();
  for (const auto& peer : consumers_.all()) result.ring_bytes += peer->doorbell.page()->size();
  result.consumers = consumers_.reports();
  return result;
}

Demand FrameProducerState::demand() const {
  const Lock lock(end.mutex);
  return counters_.demand;
}

// Slots.

FrameProducerState::Lending FrameProducerState::lend_slot(size_t block_size, Use use) {
  const Lock lock(end.mutex);
  end.throw_if_stopped();

  // The writer gets half of the unreserved slots, which leaves room for new consumers.
  const uint32_t unpromised = options_.max_slots - ledger_.promised();
  const uint32_t share = std::max(writer_share - 1, unpromised / 2);
  if (use == Use::lend && pool_.lent() >= share) return {.over_share = true};

  int64_t now = now_ns();
  if (early_wakeup_.is_due(now)) {
    EarlyWakeup::alert(consumers_.all());
    now = now_ns();  // Read again, so that waking consumers does not count as the writer's time.
  }
  consumers_.collect();
  return {pool_.lend(block_size, now)};
}

void FrameProducerState::add_slot(const std::shared_ptr<SlotRecord>& slot) {
  const Lock lock(end.mutex);
  pool_.add(slot, now_ns());
  note_activity();
}

uint32_t FrameProducerState::slot_count() const {
  const Lock lock(end.mutex);
  return pool_.count();
}

bool FrameProducerState::forget_last_frame() {
  const Lock lock(end.mutex);
  const bool kept_keyframe = ledger_.last_keyframe().has_value();
  ledger_.keep_as_last_keyframe({});
  return ledger_.forget_last() || kept_keyframe;
}

SlotRecords FrameProducerState::remove_spare_slots() {
  const Lock lock(end.mutex);
  consumers_.collect();
  SlotRecords slots = pool_.remove_spare(now_ns());
  for (const auto& slot : slots) consumers_.remove_slot(*slot);
  // The control task retries the removals that did not fit in a socket.
  if (!slots.empty() && consumers_.has_unsent_removals()) end.events.task().signal();
  return slots;
}

Status FrameProducerState::wait_for_slot() {
  const Lock lock(end.mutex);
  if (!consumers_.has_lossless()) return Status::dropped;
  return end.wait_for_change(Deadline(slot_poll_time)) ? Status::ok : Status::interrupted;
}

// Frames.

Obstacle FrameProducerState::check_room() {
  const Lock lock(end.mutex);
  if (end.has_stopped()) return {Obstacle::Kind::stopped};
  return end.unless_interrupted(consumers_.find_lossless_without_room(nullptr));
}

Obstacle FrameProducerState::begin_frame(const SlotRecord& slot, const FrameInfo& info,
                                         NewFrame& frame) {
  const Lock lock(end.mutex);
  if (end.has_stopped()) return {Obstacle::Kind::stopped};
  if (!pool_.contains(slot)) {
    fail(ErrorCode::invalid_argument, "The slot belongs to another producer");
  }
  if (Obstacle obstacle = consumers_.find_lossless_without_room(&slot)) {
    return end.unless_interrupted(std::move(obstacle));
  }
  frame.sequence = ++last_sequence_;
  newest_ = FrameFilter::Candidate::of(info);
  consumers_.choose_audience(frame.sequence, newest_, frame.audience);
  latecomers_.emplace();
  note_activity();
  return {};
}

Peers FrameProducerState::offer(NewFrame& frame, const SlotRecord& slot, const FrameInfo& info) {
  const Lock lock(end.mutex);
  end.throw_if_stopped();
  if (latecomers_ && !latecomers_->empty()) {
    frame.audience.insert(frame.audience.end(), latecomers_->begin(), latecomers_->end());
    return std::exchange(*latecomers_, {});
  }
  latecomers_.reset();
  consumers_.make_room(frame.audience, frame.sequence);
  const uint32_t entry = ledger_.free_entry();
  const int64_t now = now_ns();
  entries_.write(entry, frame.sequence, slot.id, *slot.layout, info, now);
  if (frame.verdict) frame.verdict->attach({end.ring, entries_.verdict_of(entry)});
  if (newest_.time_ns > counted_until_ns_) {
    ++counters_.frames;
    last_frame_ns_ = now;
    if (options_.on_demand) counted_until_ns_ = newest_.time_ns;
  }
  early_wakeup_.note_offer(slot.last_lent_ns, now);
  probe::step("producer.described");
  ledger_.keep_as_last(frame.sequence, entry, slot.index);
  if (options_.on_demand && info.keyframe) {
    ledger_.keep_as_last_keyframe(ledger_.last());
    last_keyframe_ = newest_;
  }
  consumers_.offer(frame.audience, frame.sequence, entry, slot);
  return {};
}

void FrameProducerState::skip_frame() {
  const Lock lock(end.mutex);
  ++counters_.dropped;
  consumers_.skip(++last_sequence_);
}

void FrameProducerState::count_undemanded(int64_t capture_time_ns) {
  const Lock lock(end.mutex);
  ++counters_.frames;
  ++counters_.undemanded;
  last_frame_ns_ = now_ns();
  if (capture_time_ns > counted_until_ns_) counted_until_ns_ = capture_time_ns;
}

void FrameProducerState::count_copy(std::string_view reason) {
  const std::string key = printable(reason.substr(0, limits::name_bytes));
  const Lock lock(end.mutex);
  auto& reasons = counters_.copy_reasons;
  ++reasons[reasons.size() < max_copy_reasons || reasons.contains(key) ? key : "other"];
  ++counters_.copies;
}

void FrameProducerState::end_stream(Bytes stream_data) {
  const Lock lock(end.mutex);
  end.throw_if_stopped();
  consumers_.flush_backlogs();
  entries_.mark_ended(stream_data);
  probe::step("producer.ended");
  for (const auto& peer : consumers_.all()) peer->doorbell.wake_consumer();
}

Obstacle FrameProducerState::check_all_taken() {
  const Lock lock(end.mutex);
  if (end.has_stopped()) return {Obstacle::Kind::stopped};
  return end.unless_interrupted(consumers_.find_lossless_with_frames());
}

// Consumers.

link::Welcome FrameProducerState::make_welcome() const {
  const int device = backend_.device();
  return {.stream_id = end.stream_id,
          .max_slots = options_.max_slots,
          .memory = backend_.memory(),
          .sync_mode = options_.sync_mode,
          .gpu_uuid = device >= 0 ? cuda::uuid_of(device) : "",
          .gpu_name = device >= 0 ? cuda::name_of(device) : "",
          .wants_heartbeat = options_.on_demand};
}

void FrameProducerState::admit(os::Socket& socket, const link::Hello& hello) {
  const auto in_range = [](uint32_t count) { return count > 0 && count <= limits::slots; };
  if (!in_range(hello.terms.queue_length()) || !in_range(hello.terms.max_held))
    violation("it asks for an impossible number of frames");
  if (hello.asks_for_replay() && !options_.only_for) return pass_to_replay(socket, hello);
  link::Invitation invitation(CellPage::size(hello.terms.cell_count()));
  const auto peer = std::make_shared<Peer>(end.new_peer_id(), hello, invitation.take_doorbell());
  peer->signaller = backend_.signaller();
  if (peer->signaller) peer->timeline = peer->signaller->attach(peer->doorbell.page());
  link::Welcome welcome = make_welcome();

  Lock lock(end.mutex);
  consumers_.check_room(hello.terms, options_.max_slots);
  if (options_.on_demand) add_demand(*peer, hello);
  const std::optional<FirstFrame> first = first_frame(*peer, hello);
  welcome.starts_with_last_frame = first.has_value();
  welcome.first_sequence = first ? first->sequence : last_sequence_ + 1;
  peer->doorbell.header().timeline = static_cast<uint32_t>(welcome.first_sequence - 1);
  peer->doorbell.header().last_offered = welcome.first_sequence - 1;
  const size_t descriptors_sent = invitation.send(welcome, end.ring->fd.get(), socket, *peer);
  if (descriptors_sent == 0) return;
  consumers_.add(peer, descriptors_sent);
  if (!first) return;
  if (!first->kept) {
    if (latecomers_) latecomers_->push_back(peer);
    return;
  }
  consumers_.queue_earlier_frame(*peer, *first->kept);
  lock.unlock();
  peer->mark_written_later(welcome.first_sequence);
}

void FrameProducerState::pass_to_replay(os::Socket& socket, const link::Hello& hello) const {
  if (!options_.on_replay) {
    fail(ErrorCode::refused,
         "It keeps no history, which rewind, duration, start-ns and frame_at need. Only a camera "
         "of `cudaring serve` or cudaringcamera does");
  }
  if (!hello.terms.lossless()) violation("it asks for a replay that is not lossless");
  using Start = ReplayRequest::Start;
  ReplayRequest::Caller caller{socket, hello};
  ReplayRequest request{.start = hello.start_ns == no_time ? Start::rewind : Start::exact,
                        .start_ns = hello.local_start_ns(now_ns()),
                        .keyframes_only = hello.terms.keyframes_only,
                        .caller = &caller};
  if (hello.wants_nearest_frame) request.start = Start::nearest;
  if (hello.duration_ns > 0)
    request.end_ns = request.start_ns + std::min(hello.duration_ns, FrameFilter::longest_ns);
  options_.on_replay(request);
}

/// Adds a new consumer's demand, and sets up its filter.
void FrameProducerState::add_demand(Peer& peer, const link::Hello& hello) {
  const bool is_silent = now_ns() - last_frame_ns_ > longest_silence_ns;
  const bool skips_old = is_silent && !hello.wants_last_frame;
  peer.filter.pass_only_after(skips_old ? counted_until_ns_.value_or(no_time) : no_time);
  const Demand its = hello.terms.keyframes_only ? Demand::keyframes : Demand::all;
  update_demand(std::max(consumers_.demand(), its));
}

auto FrameProducerState::first_frame(Peer& peer, const link::Hello& hello)
    -> std::optional<FirstFrame> {
  // The next keyframe may be seconds away, so the present one is the last.
  const bool wants_last_keyframe = options_.on_demand && hello.terms.keyframes_only;
  if (!hello.wants_last_frame && !wants_last_keyframe) return std::nullopt;
  if (const auto& last = ledger_.last(); (latecomers_ || last) && peer.filter.passes(newest_))
    return !latecomers_ && last ? FirstFrame{last->sequence, last} : FirstFrame{last_sequence_};
  const auto& keyframe = ledger_.last_keyframe();
  if (wants_last_keyframe && keyframe && peer.filter.passes(last_keyframe_))
    return FirstFrame{keyframe->sequence, keyframe};
  return std::nullopt;
}

Peers FrameProducerState::peers() const {
  const Lock lock(end.mutex);
  return consumers_.all();
}

void FrameProducerState::let_leave(Peer& peer) {
  const Lock lock(end.mutex);
  consumers_.let_leave(peer);
  note_activity();
}

bool FrameProducerState::tend(Peer& peer, bool hung_up) {
  const Lock lock(end.mutex);
  const bool all_sent = consumers_.resume_sending(peer);
  if (!hung_up && peer.fault.empty()) return !all_sent;
  consumers_.remove(peer);
  note_activity();
  return false;
}

// The control task's chores.

void FrameProducerState::note_activity() {
  ++activity_;
  if (!std::exchange(active_, true)) end.events.task().signal();
}

void FrameProducerState::update_demand(Demand wanted) {
  demand_.update(wanted, now_ns());
  const Demand level = demand_.level();
  // After a rise the last frame is not the present picture, which the application publishes next.
  if (level > counters_.demand || level == Demand::nothing) ledger_.forget_last();
  if (counters_.demand == Demand::nothing || level == Demand::nothing)
    ledger_.keep_as_last_keyframe({});
  if (std::exchange(counters_.demand, level) == level) return;
  pool_.set_demand(level);
  end.events.post({.kind = ProducerEvent::Kind::demand_changed, .demand = level});
  note_activity();
}

Deadline FrameProducerState::review_demand() {
  if (!options_.on_demand) return {};
  const Timeout next_check = consumers_.check_heartbeats();
  update_demand(consumers_.demand());
  return Deadline(std::min(next_check, demand_.time_to_fall(now_ns())));
}

Deadline FrameProducerState::do_chores() {
  if (next_chores_.passed()) {
    os::sample_idle_cores();  // For the early wake-up.
    backend_.dispose(remove_spare_slots());
    Lock lock(end.mutex);
    const bool is_quiet = std::exchange(activity_seen_, activity_) == activity_;
    // A release wakes nobody, so keep polling for spare slots while any could appear.
    next_chores_ = pool_.may_have_spare() ? Deadline(SlotPool::spare_time) : Deadline();
    lock.unlock();
    const bool is_gpu_idle = !backend_.signaller() || backend_.signaller()->idle();
    lock.lock();
    if (is_quiet && is_gpu_idle && activity_seen_ == activity_) active_ = false;
  }
  const Lock lock(end.mutex);
  const Deadline next_review = review_demand();
  if (active_) next_chores_ = std::min(next_chores_, Deadline(chores_period));
  return std::min(next_chores_, next_review);
}

// Stopping.

bool FrameProducerState::flush(bool clean) {
  bool is_written = false;
  never_throw([&] {
    if (clean && backend_.signaller()) backend_.signaller()->drain();
    is_written = clean;
  });
  if (!is_written) return false;
  const Lock lock(end.mutex);
  for (const auto& kept : {ledger_.last_keyframe(), ledger_.last()}) {
    if (!kept) continue;
    for (const auto& peer : consumers_.all())
      Peer::mark_written(*peer->doorbell.page(), kept->sequence);
  }
  consumers_.flush_backlogs();
  entries_.mark_ended({});
  return true;
}

Peers FrameProducerState::remove_consumers() {
  const Lock lock(end.mutex);
  latecomers_.reset();
  return consumers_.remove_all();
}

void FrameProducerState::free_memory() {
  Lock lock(end.mutex);
  SlotRecords slots = pool_.remove_all();
  lock.unlock();
  backend_.dispose(std::move(slots));
}

}  // namespace cudaring::frames
