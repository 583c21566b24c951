#include "frames/producer/consumer_set.hpp"

#include <algorithm>

namespace cudaring::frames {
namespace {

using Urgency = SlotSender::Urgency;

constexpr Timeout silence_of_the_frozen = 3 * link::heartbeat_period;

/// A frozen consumer that runs again wakes nobody, so its heartbeat is polled this often.
constexpr std::chrono::milliseconds thaw_poll_time{100};

/// Lists the consumers that reserve the most slots, for the "Out of slots" error.
std::string who_has_the_room(std::vector<PeerStats> peers) {
  constexpr size_t most_named = 5;
  std::ranges::stable_sort(peers, std::greater(), [](const PeerStats& peer) {
    return peer.leaving ? peer.held : peer.max_held + peer.queue_length;
  });
  std::string text;
  for (const PeerStats& peer : std::span(peers).first(std::min(peers.size(), most_named))) {
    text += fmt::format(
        "{}{}\" ({})", text.empty() ? ". The room is with \"" : ", \"", peer.name,
        peer.leaving ? fmt::format("has left, and still holds {}", peer.held)
                     : fmt::format("max-held {}, queue {}", peer.max_held, peer.queue_length));
  }
  return peers.size() > most_named ? fmt::format("{} and {} more", text, peers.size() - most_named)
                                   : text;
}

}  // namespace

bool ConsumerSet::has_lossless() const {
  return std::ranges::any_of(peers_, &FramePeer::paces);
}

std::vector<PeerStats> ConsumerSet::reports() const {
  std::vector<PeerStats> reports;
  for (const auto& peer : peers_) {
    const Ledger::Account& account = *peer->account_;
    PeerStats& stats = reports.emplace_back(peer->common_stats());
    stats.delivered = account.delivered;
    stats.dropped = account.dropped;
    stats.held = account.held;
    stats.lag = account.queued;
    stats.max_held = peer->terms.max_held;
    stats.queue_length = peer->terms.queue_length();
    stats.skipped = stats.delivery == Delivery::latest ? account.dropped - account.left_out
                                                       : account.passed_over;
    stats.frozen = peer->is_frozen_;
    // Its queue has been emptied, but health checks should still see a consumer that is stuck.
    if (stats.frozen) stats.lag = std::max(stats.lag, 1U);
  }
  return reports;
}

// Admitting and removing consumers.

// Slots that the writer holds beyond its share do not count against a new consumer. They are about
// to be published, and the writer gets no more slots until it is back within its share.
void ConsumerSet::check_room(const link::Terms& terms, uint32_t max_slots) {
  check_limit("the number of consumers", peers_.size() + 1, limits::consumers, "consumers");
  collect();
  const uint32_t needed = ledger_.promised(terms) + writer_share;
  if (needed > max_slots) {
    fail(ErrorCode::refused,
         "Out of slots: with this consumer the ring needs {} and max-slots is {}. Raise max-slots "
         "on the producer, or lower max-held and buffer-size{}",
         needed, max_slots, who_has_the_room(reports()));
  }
}

void ConsumerSet::add(std::shared_ptr<FramePeer> peer, size_t descriptors_sent) {
  end_.mutex.assume_held();
  peer->slots_.count_sent(descriptors_sent);
  const CellPage page(peer->doorbell.page()->data(), peer->terms.cell_count());
  peer->account_ = &ledger_.admit(peer->terms, page);
  end_.add(*peers_.emplace_back(std::move(peer)));
}

void ConsumerSet::let_leave(FramePeer& peer) {
  end_.mutex.assume_held();
  if (end_.let_leave(peer)) ledger_.leave(*peer.account_);
}

void ConsumerSet::remove(FramePeer& peer) {
  end_.mutex.assume_held();
  if (!peer.fault.empty()) {
    // An evicted consumer is still alive and may keep reading these slots, so never reuse them.
    for (const uint32_t slot : ledger_.slots_of(*peer.account_)) pool_.abandon(slot);
  }
  end_.remove(peer);
  ledger_.remove(*std::exchange(peer.account_, nullptr));
  std::erase_if(peers_, [&](const auto& other) { return other.get() == &peer; });
}

// Frames.

/// Runs `update(account)`, which throws if the consumer's page is corrupt.
template <class Update>
void ConsumerSet::with_account(FramePeer& peer, Update update) {
  if (!peer.account_ || !peer.fault.empty()) return;
  try {
    update(*peer.account_);
    peer.activity.note(peer.account_->delivered);
  } catch (const Error& error) {
    end_.mutex.assume_held();
    end_.mark_faulty(peer, error);
  }
}

void ConsumerSet::collect(FramePeer& peer) {
  with_account(peer, [&](Ledger::Account& account) { ledger_.collect(account); });
}

void ConsumerSet::collect() {
  for (const auto& peer : peers_) collect(*peer);
}

template <class Check>
Obstacle ConsumerSet::find_lossless(Check check) {
  for (const auto& peer : peers_) {
    if (!peer->paces()) continue;
    collect(*peer);  // May mark the peer faulty, which makes paces() false.
    const Obstacle::Kind kind = peer->paces() ? check(*peer) : Obstacle::Kind::none;
    if (kind != Obstacle::Kind::none) return {kind, peer};
  }
  return {};
}

Obstacle ConsumerSet::find_lossless_without_room(const SlotRecord* slot) {
  return find_lossless([&](FramePeer& peer) {
    if (!peer.account_->has_room()) return Obstacle::Kind::queue;
    return !slot || send_slot(peer, *slot, Urgency::now) ? Obstacle::Kind::none
                                                         : Obstacle::Kind::socket;
  });
}

Obstacle ConsumerSet::find_lossless_with_frames() {
  return find_lossless([](const FramePeer& peer) {
    return peer.account_->queued > 0 ? Obstacle::Kind::queue : Obstacle::Kind::none;
  });
}

void ConsumerSet::choose_audience(uint64_t sequence, const FrameFilter::Candidate& frame,
                                  Peers& audience) {
  for (const auto& peer : peers_) {
    if (!peer->is_receiving) continue;
    if (!peer->wants_frames()) {
      Ledger::skip(*peer->account_, sequence);
    } else if (peer->filter.passes(frame)) {
      audience.push_back(peer);
    } else {
      Ledger::pass_over(*peer->account_, sequence);
    }
  }
}

void ConsumerSet::make_room(const Peers& audience, uint64_t sequence) {
  for (const auto& peer : audience) {
    with_account(*peer, [&](Ledger::Account& account) { ledger_.make_room(account, sequence); });
  }
}

void ConsumerSet::offer(const Peers& audience, uint64_t sequence, uint32_t entry,
                        const SlotRecord& slot) {
  for (const auto& peer : audience) {
    if (!peer->is_receiving) continue;
    Ledger::Account& account = *peer->account_;
    if (account.backlog.empty() && send_slot(*peer, slot, Urgency::can_wait)) {
      ledger_.offer(account, sequence, entry, slot.index);
    } else {
      if (account.backlog.empty()) end_.events.task().signal();  // The control task keeps trying.
      ledger_.add_to_backlog(account, sequence, entry, slot.index);
      offer_backlog(*peer, Urgency::can_wait);
    }
  }
}

void ConsumerSet::queue_earlier_frame(FramePeer& peer, const Ledger::LastFrame& frame) {
  ledger_.add_to_backlog(*peer.account_, frame.sequence, frame.entry, frame.slot);
  end_.events.task().signal();
}

void ConsumerSet::skip(uint64_t sequence) {
  for (const auto& peer : peers_) {
    if (peer->is_receiving) Ledger::skip(*peer->account_, sequence);
  }
}

void ConsumerSet::flush_backlogs() {
  for (const auto& peer : peers_) {
    offer_backlog(*peer, Urgency::now);
    ledger_.drop_backlog_through(*peer->account_, UINT64_MAX);
  }
}

// Demand.

Timeout ConsumerSet::check_heartbeats() {
  Timeout next = forever;
  for (const auto& peer : peers_) {
    if (!peer->is_receiving) continue;
    peer->heartbeat_.note(peer->doorbell.header().heartbeat);
    peer->is_frozen_ = Timeout(peer->heartbeat_.idle_ns()) > silence_of_the_frozen;
    next = std::min<Timeout>(next, peer->is_frozen_ ? thaw_poll_time : link::heartbeat_period);
    if (peer->wants_frames()) continue;
    with_account(*peer,
                 [&](Ledger::Account& account) { ledger_.revoke_through(account, UINT64_MAX); });
  }
  return next;
}

Demand ConsumerSet::demand() const {
  Demand most = Demand::nothing;
  for (const auto& peer : peers_) {
    if (peer->wants_frames())
      most = std::max(most, peer->terms.keyframes_only ? Demand::keyframes : Demand::all);
  }
  return most;
}

// Sending.

/// Sends the slot, unless the consumer already has it. False if the send has to be retried.
bool ConsumerSet::send_slot(FramePeer& peer, const SlotRecord& slot, Urgency urgency) {
  if (peer.slots_.send_slot(slot, urgency)) return true;
  handle_send_error(peer);
  return false;
}

/// Handles an error from the last send, unless the socket was only full.
void ConsumerSet::handle_send_error(FramePeer& peer) {
  try {
    peer.slots_.check_last_send();
  } catch (const Error& error) {
    end_.mutex.assume_held();
    end_.note_send_error(peer, error);
  }
}

/// Offers frames from the consumer's backlog, for as long as their slots can be sent.
void ConsumerSet::offer_backlog(FramePeer& peer, Urgency urgency) {
  if (!peer.is_receiving) return;
  bool offered = false;
  while (const std::optional<uint32_t> slot = ledger_.next_in_backlog(*peer.account_)) {
    if (!send_slot(peer, pool_.at(*slot), urgency)) break;
    Ledger::offer_from_backlog(*peer.account_);
    offered = true;
  }
  if (offered) peer.doorbell.wake_consumer();
}

void ConsumerSet::remove_slot(const SlotRecord& slot) {
  for (const auto& peer : peers_) peer->slots_.remove(slot);
}

bool ConsumerSet::resume_sending(FramePeer& peer) {
  peer.slots_.update_unread();
  if (!peer.slots_.send_removals()) handle_send_error(peer);
  offer_backlog(peer, Urgency::can_wait);
  return !peer.slots_.has_unsent_removals() && peer.account_->backlog.empty();
}

bool ConsumerSet::has_unsent_removals() const {
  return std::ranges::any_of(peers_,
                             [](const auto& peer) { return peer->slots_.has_unsent_removals(); });
}

}  // namespace cudaring::frames
