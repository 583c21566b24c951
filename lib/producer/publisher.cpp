#include "producer/publisher.hpp"

#include <algorithm>
#include <array>
#include <thread>

#include "base/fail.hpp"
#include "base/probe.hpp"
#include "base/scope_exit.hpp"

namespace cudaring::producer {
namespace {

using namespace std::chrono_literals;

/// A consumer that keeps up makes room sooner than the producer could fall asleep and be woken.
constexpr auto spin_time = 50us;

/// For the rare waits that no doorbell ends: a full socket, or no memory for a slot.
constexpr auto retry_time = 5ms;

/// With more consumers, the first would be awake long before the last had been alerted.
constexpr size_t most_alerted = 12;

/// A writer that only enqueues GPU work offers a slot about as soon as a thread can be woken.
constexpr Timeout quick_write = 200us;

/// With less between frames no core goes idle for long, and an alert costs more than it saves.
constexpr Timeout least_pause = 200us;

constexpr size_t max_copy_reasons = 32;

void check_running(const ProducerState& state) {
  if (state.stopped) throw Error(*state.stopped);
}

}  // namespace

Publisher::Publisher(ProducerState& state)
    : state_(state), cores_(std::thread::hardware_concurrency()) {}

void Publisher::alert(const Peers& peers) const {
  // Each one that is early spins, which gains nothing without a core to spin on.
  if (peers.size() > most_alerted || peers.size() >= cores_) return;
  for (const auto& peer : peers) peer->alert();
}

std::optional<Slot> Publisher::acquire(const Layout& layout, Stream stream, Use use) {
  const std::scoped_lock acquiring(acquire_mutex_);
  if (!layout_ || *layout_ != layout) change_layout(layout);
  Lock lock(state_.mutex);
  check_running(state_);

  // The writer gets half of what no consumer has been promised, which leaves room for newcomers.
  const uint32_t unpromised = state_.options.max_slots - state_.ledger.promised();
  const uint32_t share = std::max(ring::writer_share - 1, unpromised / 2);
  if (use == Use::lend && state_.pool.lent() >= share) return std::nullopt;

  // Once for each quick frame, or a writer that stops publishing would keep waking them.
  int64_t now = now_ns();
  if (std::exchange(last_write_was_quick_, false) &&
      now - state_.last_frame_ns > least_pause.count()) {
    alert(state_.peers);
    now = now_ns();  // Or the writer would be taken for slower than it is.
  }

  state_.collect_all();
  std::shared_ptr<SlotRecord> record = state_.pool.lend(block_size_, now);
  lock.unlock();
  if (!record) record = add_slot(layout.size);
  if (!record) return std::nullopt;

  record->layout = layout_;
  Slot slot(std::move(record));
  if (state_.signaller) state_.signaller->begin_write(SlotRecord::of(slot).write, stream);
  return slot;
}

void Publisher::change_layout(const Layout& layout) {
  validate(layout);
  layout_ = std::make_shared<const Layout>(layout);
  block_size_ = state_.allocator->block_size(layout.size);
}

std::shared_ptr<SlotRecord> Publisher::add_slot(size_t bytes) {
  Lock lock(state_.mutex);
  SlotRecords spare = state_.remove_spare_slots();
  const bool full = state_.pool.full();
  state_.note_activity();
  lock.unlock();
  state_.dispose(std::move(spare));
  return full ? nullptr : allocate(bytes);
}

std::shared_ptr<SlotRecord> Publisher::allocate(size_t bytes) {
  auto record = std::make_shared<SlotRecord>();
  try {
    record->block = state_.allocator->allocate(bytes);
    record->size = record->block->size();
    if (state_.signaller) {
      record->write = state_.signaller->prepare_slot();
      record->completions = state_.signaller->completions();
    }
  } catch (const Error& error) {
    const std::string message = fmt::format("No slot of {} bytes for {}: {}", bytes,
                                            printable(state_.options.address), error.what());
    const std::scoped_lock lock(state_.mutex);
    // Carry on only if there are slots that can come back.
    if (error.code() != ErrorCode::out_of_resources || state_.pool.count() == 0) {
      throw Error(error.code(), message);
    }
    if (!std::exchange(short_of_memory_, true)) {
      state_.report({ProducerEvent::Kind::warning, "", message});
    }
    return nullptr;
  }
  short_of_memory_ = false;
  const std::scoped_lock lock(state_.mutex);
  state_.pool.add(record, now_ns());
  return record;
}

template <class Ready>
Status Publisher::wait_for_lossless(Lock& lock, Deadline deadline, Ready ready) {
  const auto find_blocker = [&]() -> Blocker {
    for (const auto& peer : state_.peers) {
      if (!peer->paces()) continue;
      state_.collect(*peer);
      const Readiness readiness = peer->paces() ? ready(*peer) : Readiness::ready;
      if (readiness != Readiness::ready) return {peer, readiness};
    }
    return {};
  };
  check_running(state_);
  Blocker blocker = find_blocker();
  return blocker.peer ? wait_out(lock, deadline, std::move(blocker), find_blocker) : Status::ok;
}

Status Publisher::wait_out(Lock& lock, Deadline deadline, Blocker blocker,
                           const std::function<Blocker()>& find_blocker) {
  state_.paced_since_ns = now_ns();
  const Deadline spin_end = std::min(deadline, Deadline(spin_time));
  Status status = Status::ok;
  const Peer* armed = nullptr;
  do {
    if (state_.interrupted || state_.stopped || deadline.passed()) {
      status = state_.interrupted || state_.stopped ? Status::interrupted : Status::timeout;
      break;
    }
    if (!spin_end.passed()) {
      lock.unlock();
      spin_until(Deadline(1us), [] { return false; });
      lock.lock();
    } else if (armed != blocker.peer.get()) {
      armed = blocker.peer.get();
      blocker.peer->header().producer_asleep = 1;  // Then look once more: see ring::claim_wakeup().
    } else {
      std::array<pollfd, 2> fds{
          {{state_.publisher_wakeup.fd(), POLLIN, 0}, {blocker.peer->doorbell.fd(), POLLIN, 0}}};
      lock.unlock();
      probe::step("producer.paced");
      os::wait(fds, blocker.readiness == Readiness::socket_full
                        ? std::min(deadline, Deadline(retry_time))
                        : deadline);
      if (fds[1].revents != 0 && !blocker.peer->doorbell.answer()) {
        // It is dying, and the server's thread is about to see that.
        os::wait(std::span(fds).first(1), std::min(deadline, Deadline(retry_time)));
      }
      if (fds[0].revents != 0) state_.publisher_wakeup.clear();
      armed = nullptr;
      lock.lock();
    }
    blocker = find_blocker();
  } while (blocker.peer);
  state_.counters.paced_ns += now_ns() - std::exchange(state_.paced_since_ns, no_time);
  return state_.stopped ? Status::interrupted : status;
}

Status Publisher::wait_for_room(Deadline deadline) {
  const std::scoped_lock publishing(publish_mutex_);
  Lock lock(state_.mutex);
  return wait_for_lossless(lock, deadline, [](const Peer& peer) {
    return peer.account->has_room() ? Readiness::ready : Readiness::queue_busy;
  });
}

bool Publisher::can_follow(Stream stream, CUctx_st* context) {
  const sync::Signaller& gpu = *state_.signaller;
  gpu.check_not_captured();
  if ((!context && stream == gpu.stream()) || !gpu.is_captured(stream, context)) return true;
  warn_of_capture();
  return false;
}

void Publisher::warn_of_capture() {
  const std::scoped_lock lock(state_.mutex);
  if (std::exchange(warned_of_capture_, true)) return;
  state_.report({ProducerEvent::Kind::warning, "",
                 "A frame was published from a stream that is under a graph capture, and so cannot "
                 "be waited for. The frame is whole only if the work that wrote it had ended"});
}

Status Publisher::publish(SlotRecord& slot, const FrameInfo& info, Stream stream,
                          Deadline deadline) {
  ring::check_limits(info);
  if (state_.signaller && !can_follow(stream)) stream = state_.signaller->stream();
  const std::scoped_lock publishing(publish_mutex_);
  const ScopeExit let_go([&] { audience_.clear(); });

  Lock lock(state_.mutex);
  check_running(state_);
  if (!state_.pool.contains(slot)) {
    fail(ErrorCode::invalid_argument, "The slot belongs to another producer");
  }
  const Status status = wait_for_lossless(lock, deadline, [&](Peer& peer) {
    if (!peer.account->has_room()) return Readiness::queue_busy;
    return state_.send_slot(peer, slot, SlotSender::Urgency::now) ? Readiness::ready
                                                                  : Readiness::socket_full;
  });
  if (status != Status::ok) return status;

  // From here on the frame has a number, and a consumer that is admitted starts after it.
  const uint64_t sequence = ++state_.last_sequence;
  state_.note_activity();
  timelines_.clear();
  for (const auto& peer : state_.peers) {
    if (!peer->listening()) continue;
    audience_.push_back(peer);
    if (peer->timeline) timelines_.push_back(peer->timeline->address());
  }
  lock.unlock();

  // Even enqueuing the signal takes long enough to be worth it.
  if (state_.signaller && state_.options.sync_mode != SyncMode::stream) alert(audience_);

  // Before the offer: CUDA cannot see that a consumer's wait depends on this write.
  if (state_.signaller) state_.signaller->signal(slot.write, stream, sequence, timelines_);
  probe::step("producer.signalled");

  offer(sequence, slot, info);
  probe::step("producer.offered");
  for (const auto& peer : audience_) peer->wake();
  probe::step("producer.published");
  return Status::ok;
}

void Publisher::offer(uint64_t sequence, const SlotRecord& slot, const FrameInfo& info) {
  const std::scoped_lock lock(state_.mutex);
  check_running(state_);
  for (const auto& peer : audience_) {
    state_.with_account(*peer, [&](auto& account) { state_.ledger.make_room(account, sequence); });
  }
  const uint32_t entry = state_.ledger.free_entry();
  state_.last_frame_ns = now_ns();
  state_.entries.write(entry, sequence, slot.id, *slot.layout, info, state_.last_frame_ns);
  ++state_.counters.frames;
  last_write_was_quick_ = state_.last_frame_ns - slot.last_lent_ns < quick_write.count();
  probe::step("producer.described");

  for (const auto& peer : audience_) {
    if (!peer->listening()) continue;
    ring::Ledger::Account& account = *peer->account;
    if (account.backlog.empty() && state_.send_slot(*peer, slot, SlotSender::Urgency::can_wait)) {
      state_.ledger.offer(account, sequence, entry, slot.index);
    } else {
      // The server's thread keeps trying.
      if (account.backlog.empty()) state_.server_wakeup.signal();
      state_.ledger.add_to_backlog(account, sequence, entry, slot.index);
      state_.offer_backlog(*peer, SlotSender::Urgency::can_wait);
    }
  }
}

std::optional<Slot> Publisher::acquire_for_copy(const Layout& layout, Stream stream,
                                                Deadline deadline, Status& status) {
  while (true) {
    if (auto slot = acquire(layout, stream, Use::copy)) return slot;
    Lock lock(state_.mutex);
    if (std::ranges::none_of(state_.peers, &Peer::paces)) {
      status = Status::dropped;
    } else if (state_.changed.wait_for(lock, retry_time, [&] { return state_.interrupted; })) {
      status = Status::interrupted;
    } else if (deadline.passed()) {
      status = Status::timeout;
    } else {
      continue;
    }
    return std::nullopt;
  }
}

Status Publisher::publish_copy(const Layout& layout, const CopySource& source,
                               const FrameInfo& info, Deadline deadline) {
  ring::check_limits(info);
  sync::Signaller* const gpu = state_.signaller.get();

  // On the source's own stream, the copy is ordered against whatever is done to the source next.
  const bool on_gpu = gpu && source.memory == Memory::cuda;
  const bool foreign = on_gpu && source.context && source.context != gpu->context().handle;
  const bool captured = on_gpu && !can_follow(source.stream, foreign ? source.context : nullptr);
  Stream stream = gpu && (foreign || captured || !on_gpu) ? gpu->stream() : source.stream;
  if (gpu) gpu->check_not_captured();

  // Room first, or a caller that gives up and tries again would copy each time.
  Status status = wait_for_room(deadline);
  if (status != Status::ok) return status;
  const auto slot = acquire_for_copy(layout, stream, deadline, status);
  if (status == Status::dropped) skip();
  if (!slot) return status;

  if (foreign && !captured) gpu->follow(source.context, source.stream);
  state_.allocator->copy({layout, source.planes, source.memory,
                          memory::planes_at(slot->data(), layout), state_.memory()},
                         stream);
  if (gpu) {
    // Whether or not the frame is published, the copy reads the source and writes the slot.
    gpu->join(SlotRecord::of(*slot).write, stream);
    if (source.owner) gpu->keep_until_written(source.owner);
    if (captured) gpu->drain();  // Nothing else orders the copy before the source's next write.
    stream = gpu->stream();
  }
  status = publish(SlotRecord::of(*slot), info, stream, deadline);
  if (status != Status::ok) return status;

  const std::scoped_lock lock(state_.mutex);
  auto& reasons = state_.counters.copy_reasons;
  std::string reason = printable(source.reason.substr(0, limits::name_bytes));
  ++reasons[reasons.size() < max_copy_reasons || reasons.contains(reason) ? reason : "other"];
  ++state_.counters.copies;
  return status;
}

void Publisher::skip() {
  const std::scoped_lock publishing(publish_mutex_);
  const std::scoped_lock lock(state_.mutex);
  ++state_.last_sequence;
  ++state_.counters.dropped;
  for (const auto& peer : state_.peers) {
    if (peer->listening()) ring::Ledger::skip(*peer->account, state_.last_sequence);
  }
}

Status Publisher::finish(Bytes stream_data, Deadline deadline) {
  ring::check_limits({.stream_data = stream_data});
  const std::scoped_lock publishing(publish_mutex_);
  Lock lock(state_.mutex);
  check_running(state_);
  state_.flush_backlogs();
  state_.entries.mark_ended(stream_data);
  probe::step("producer.ended");
  for (const auto& peer : state_.peers) peer->wake();
  return wait_for_lossless(lock, deadline, [](const Peer& peer) {
    return peer.account->queued == 0 ? Readiness::ready : Readiness::queue_busy;
  });
}

void Publisher::wait_until_unused() {
  const std::scoped_lock lock(acquire_mutex_, publish_mutex_);
}

}  // namespace cudaring::producer
