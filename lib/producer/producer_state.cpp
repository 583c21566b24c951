#include "producer/producer_state.hpp"

#include <algorithm>
#include <cerrno>
#include <random>

#include "base/fail.hpp"
#include "cudaring/gpu.hpp"

namespace cudaring::producer {
namespace {

ProducerOptions checked(ProducerOptions options) {
  check_limit("max-slots", options.max_slots, limits::slots, "slots");
  if (constexpr uint32_t least = ring::writer_share + 2; options.max_slots < least) {
    fail(ErrorCode::invalid_argument, "max-slots is {}, and even one consumer needs {}",
         options.max_slots, least);
  }
  if (options.permissions > 0777) {
    fail(ErrorCode::invalid_argument, "permissions is {}, over 0777. Write it in octal, as in 0660",
         options.permissions);
  }
  if (options.sync_mode > SyncMode::stream || options.memory > Memory::cuda) {
    fail(ErrorCode::invalid_argument, "Unknown memory or sync mode");
  }
  return options;
}

uint64_t new_stream_id() {
  std::random_device random;
  return std::uniform_int_distribution<uint64_t>(1, INT64_MAX)(random);
}

std::unique_ptr<sync::Signaller> make_signaller(const ProducerOptions& options) {
  const bool on_gpu = options.memory ? options.memory == Memory::cuda
                                     : options.context.handle || !survey_gpus().gpus.empty();
  if (!on_gpu) return nullptr;
  return std::make_unique<sync::Signaller>(
      options.context.handle ? options.context : cuda::primary_context(options.device),
      options.sync_mode, options.stream);
}

os::SharedMemory make_ring(uint32_t max_slots) {
  try {
    return {"cudaring-ring", ring::ring_size(max_slots), os::Access::read};
  } catch (const Error& error) {
    fail(error.code(),
         "No ring for max-slots={}, each of which takes 2 MiB of a sparse file: {}, or lower "
         "max-slots",
         max_slots, error.what());
  }
}

}  // namespace

ProducerState::ProducerState(ProducerOptions given)
    : options(checked(std::move(given))),
      address(options.address),
      stream_id(new_stream_id()),
      signaller(make_signaller(options)),
      device(signaller ? cuda::device_of(signaller->context()) : -1),
      allocator(signaller ? memory::cuda_allocator(signaller->context())
                          : memory::host_allocator()),
      ring(make_ring(options.max_slots)),
      ledger(options.max_slots),
      entries(ring.mapping.data(), options.max_slots),
      pool(ledger, options.max_slots) {}

void ProducerState::dispose(SlotRecords slots) const {
  if (signaller && !slots.empty()) {
    signaller->keep_until_written(std::make_shared<SlotRecords>(std::move(slots)));
  }
}

void ProducerState::mark_faulty(Peer& peer, const Error& error) const {
  if (peer.fault.empty()) peer.fault = error.what();
  server_wakeup.signal();
}

void ProducerState::collect(Peer& peer) {
  with_account(peer, [&](ring::Ledger::Account& account) { ledger.collect(account); });
}

void ProducerState::collect_all() {
  for (const auto& peer : peers) collect(*peer);
}

void ProducerState::note_send_error(Peer& peer) {
  errno = peer.slots.lasting_error();
  if (errno == 0) return;
  if (errno == EPIPE || errno == ECONNRESET) {
    if (!peer.socket.hung_up()) {
      mark_faulty(peer, Error(ErrorCode::protocol, "it stopped reading its socket"));
    }
    return;
  }
  try {
    fail_errno("sending a slot");
  } catch (const Error& error) {
    if (std::exchange(warned_of_send_error, true)) return;
    report({ProducerEvent::Kind::warning, peer.name,
            fmt::format("Frames for \"{}\" are held up: {}", peer.name, error.what())});
  }
}

void ProducerState::offer_backlog(Peer& peer, SlotSender::Urgency urgency) {
  if (!peer.listening()) return;
  bool offered = false;
  while (const std::optional<uint32_t> slot = ledger.next_in_backlog(*peer.account)) {
    if (!send_slot(peer, pool.at(*slot), urgency)) break;
    ring::Ledger::offer_from_backlog(*peer.account);
    offered = true;
  }
  if (offered) peer.wake();
}

void ProducerState::flush_backlogs() {
  for (const auto& peer : peers) {
    offer_backlog(*peer, SlotSender::Urgency::now);
    ledger.drop_backlog_through(*peer->account, UINT64_MAX);
  }
}

SlotRecords ProducerState::remove_spare_slots() {
  SlotRecords slots = pool.remove_spare(now_ns());
  for (const auto& slot : slots) {
    for (const auto& peer : peers) peer->slots.remove(*slot);
  }
  return slots;
}

void ProducerState::note_activity() {
  if (!std::exchange(server_watches_gpu, true)) server_wakeup.signal();
}

void ProducerState::report(ProducerEvent event) {
  events.push_back(std::move(event));
  server_wakeup.signal();
}

void ProducerState::notify_waiters() {
  changed.notify_all();
  publisher_wakeup.signal();
}

uint32_t ProducerState::num_consumers() const {
  return std::ranges::count_if(peers, [](const auto& peer) { return peer->listening(); });
}

ring::RingReport ProducerState::stats() {
  collect_all();
  const int64_t now = now_ns();
  ring::RingReport result = counters;
  result.stream_id = stream_id;
  result.memory = memory();
  result.sync_mode = options.sync_mode;
  result.format = entries.layout().format;
  result.width = entries.layout().width;
  result.height = entries.layout().height;
  result.slots = pool.count();
  result.bytes = pool.bytes();
  if (last_frame_ns != no_time) result.last_frame_age_ns = now - last_frame_ns;
  if (paced_since_ns != no_time) result.paced_ns += now - paced_since_ns;
  result.max_slots = options.max_slots;
  result.reserved_slots = ledger.promised() + ring::writer_share;
  result.ring_bytes = ring.resident_bytes();
  for (const auto& peer : peers) {
    const ring::Ledger::Account& account = *peer->account;
    result.ring_bytes += peer->page->size();
    result.peers.push_back({{peer->name, account.terms.delivery, account.delivered, account.dropped,
                             account.held, account.queued},
                            account.terms.max_held,
                            account.terms.queue_length(),
                            account.leaving});
  }
  return result;
}

}  // namespace cudaring::producer
