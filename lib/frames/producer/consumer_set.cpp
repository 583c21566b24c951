#include "frames/producer/consumer_set.hpp"

#include <algorithm>

#include "link/departure.hpp"

namespace cudaring::producer {
namespace {

using Urgency = SlotSender::Urgency;

/// The consumers that have been promised the most slots, for a refusal to name.
std::string who_has_the_room(std::vector<ring::PeerReport> peers) {
  constexpr size_t most_named = 5;
  std::ranges::stable_sort(peers, std::greater(), [](const ring::PeerReport& peer) {
    return peer.leaving ? peer.held : peer.max_held + peer.queue_length;
  });
  std::string text;
  for (const ring::PeerReport& peer : std::span(peers).first(std::min(peers.size(), most_named))) {
    text += fmt::format(
        "{}{}\" ({})", text.empty() ? ". The room is with \"" : ", \"", peer.name,
        peer.leaving ? fmt::format("has left, and still holds {}", peer.held)
                     : fmt::format("max-held {}, queue {}", peer.max_held, peer.queue_length));
  }
  return peers.size() > most_named ? fmt::format("{} and {} more", text, peers.size() - most_named)
                                   : text;
}

}  // namespace

ConsumerSet::ConsumerSet(const std::string& address, ring::Ledger& ledger, SlotPool& pool,
                         control::EventQueue& events)
    : printable_address_(printable(address)), ledger_(ledger), pool_(pool), events_(events) {}

uint32_t ConsumerSet::count_receiving() const {
  return std::ranges::count_if(peers_, &Peer::gets_frames);
}

bool ConsumerSet::has_lossless() const {
  return std::ranges::any_of(peers_, &Peer::paces);
}

std::vector<ring::PeerReport> ConsumerSet::reports() const {
  std::vector<ring::PeerReport> reports;
  for (const auto& peer : peers_) {
    const ring::Ledger::Account& account = *peer->account_;
    const bool skips = account.terms.delivery == Delivery::latest;
    reports.push_back({{peer->name, account.terms.delivery, account.delivered, account.dropped,
                        account.held, account.queued},
                       account.terms.max_held,
                       account.terms.queue_length(),
                       account.leaving,
                       peer->id,
                       peer->activity.idle_ns(),
                       skips ? account.dropped - account.left_out : 0});
  }
  return reports;
}

// Coming and going.

// Slots that the writer has beyond its share do not count against a newcomer. They are frames on
// their way to the ring, and the writer is lent no more until it is back within its share.
void ConsumerSet::check_room(const ring::Terms& terms, uint32_t max_slots) {
  check_limit("the number of consumers", peers_.size() + 1, limits::consumers, "consumers");
  collect();
  const uint32_t needed = ledger_.promised(terms) + ring::writer_share;
  if (needed > max_slots) {
    fail(ErrorCode::refused,
         "Out of slots: with this consumer the ring needs {} and max-slots is {}. Raise max-slots "
         "on the producer, or lower max-held and buffer-size{}",
         needed, max_slots, who_has_the_room(reports()));
  }
}

void ConsumerSet::add(std::shared_ptr<Peer> peer, const ring::Terms& terms,
                      size_t descriptors_sent) {
  peer->slots_.count_sent(descriptors_sent);
  peer->account_ =
      &ledger_.admit(terms, ring::Page(peer->doorbell.page()->data(), terms.cell_count()));
  peers_.push_back(std::move(peer));
  events_.post({ProducerEvent::Kind::consumer_connected, peers_.back()->name});
}

void ConsumerSet::let_leave(Peer& peer) {
  if (peer.account_->leaving) return;
  events_.post({ProducerEvent::Kind::consumer_disconnected, peer.name, "it left"});
  ledger_.leave(*peer.account_);
}

void ConsumerSet::mark_faulty(Peer& peer, const Error& error) {
  if (peer.fault_.empty()) peer.fault_ = error.what();
  events_.wakeup().signal();
}

void ConsumerSet::remove(Peer& peer) {
  if (is_faulty(peer)) {
    // It lives, and may go on reading these slots, so they are never written again.
    for (const uint32_t slot : ledger_.slots_of(*peer.account_)) pool_.abandon(slot);
  }
  control::announce({peer, printable_address_, peer.fault_, peer.paces(), peer.account_->leaving},
                    events_);
  ledger_.remove(*std::exchange(peer.account_, nullptr));
  std::erase_if(peers_, [&](const auto& other) { return other.get() == &peer; });
}

// Frames.

/// Runs `update(account)`, which throws if the consumer's page is corrupt.
template <class Update>
void ConsumerSet::with_account(Peer& peer, Update update) {
  if (!peer.account_ || is_faulty(peer)) return;
  try {
    update(*peer.account_);
    peer.activity.note(peer.account_->delivered);
  } catch (const Error& error) {
    mark_faulty(peer, error);
  }
}

void ConsumerSet::collect(Peer& peer) {
  with_account(peer, [&](ring::Ledger::Account& account) { ledger_.collect(account); });
}

void ConsumerSet::collect() {
  for (const auto& peer : peers_) collect(*peer);
}

template <class Check>
Obstacle ConsumerSet::find_lossless(Check check) {
  for (const auto& peer : peers_) {
    if (!peer->paces()) continue;
    collect(*peer);  // This may find it faulty, and then it paces no more.
    const Obstacle::Kind kind = peer->paces() ? check(*peer) : Obstacle::Kind::none;
    if (kind != Obstacle::Kind::none) return {kind, peer};
  }
  return {};
}

Obstacle ConsumerSet::find_lossless_without_room(const SlotRecord* slot) {
  return find_lossless([&](Peer& peer) {
    if (!peer.account_->has_room()) return Obstacle::Kind::queue;
    return !slot || send_slot(peer, *slot, Urgency::now) ? Obstacle::Kind::none
                                                         : Obstacle::Kind::socket;
  });
}

Obstacle ConsumerSet::find_lossless_with_frames() {
  return find_lossless([](const Peer& peer) {
    return peer.account_->queued > 0 ? Obstacle::Kind::queue : Obstacle::Kind::none;
  });
}

void ConsumerSet::list_receiving(Peers& peers) const {
  std::ranges::copy_if(peers_, std::back_inserter(peers), &Peer::gets_frames);
}

void ConsumerSet::make_room(const Peers& audience, uint64_t sequence) {
  for (const auto& peer : audience) {
    with_account(*peer,
                 [&](ring::Ledger::Account& account) { ledger_.make_room(account, sequence); });
  }
}

void ConsumerSet::offer(const Peers& audience, uint64_t sequence, uint32_t entry,
                        const SlotRecord& slot) {
  for (const auto& peer : audience) {
    if (!peer->gets_frames()) continue;
    ring::Ledger::Account& account = *peer->account_;
    if (account.backlog.empty() && send_slot(*peer, slot, Urgency::can_wait)) {
      ledger_.offer(account, sequence, entry, slot.index);
    } else {
      if (account.backlog.empty()) events_.wakeup().signal();  // The control thread keeps trying.
      ledger_.add_to_backlog(account, sequence, entry, slot.index);
      offer_backlog(*peer, Urgency::can_wait);
    }
  }
}

void ConsumerSet::queue_last_frame(Peer& peer) {
  if (const auto& last = ledger_.last()) {
    ledger_.add_to_backlog(*peer.account_, last->sequence, last->entry, last->slot);
    events_.wakeup().signal();
  }
}

void ConsumerSet::skip(uint64_t sequence) {
  for (const auto& peer : peers_) {
    if (peer->gets_frames()) ring::Ledger::skip(*peer->account_, sequence);
  }
}

void ConsumerSet::flush_backlogs() {
  for (const auto& peer : peers_) {
    offer_backlog(*peer, Urgency::now);
    ledger_.drop_backlog_through(*peer->account_, UINT64_MAX);
  }
}

// Sending.

/// Sends the consumer the slot, unless it has it. False if that has to be tried again later.
bool ConsumerSet::send_slot(Peer& peer, const SlotRecord& slot, Urgency urgency) {
  if (peer.slots_.send_slot(slot, urgency)) return true;
  handle_send_error(peer);
  return false;
}

/// Deals with the last send, if it failed for another reason than a full socket.
void ConsumerSet::handle_send_error(Peer& peer) {
  try {
    peer.slots_.check_last_send();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::protocol) return mark_faulty(peer, error);
    if (std::exchange(warned_of_send_error_, true)) return;
    events_.warn(fmt::format("Frames for \"{}\" are held up: {}", peer.name, error.what()),
                 peer.name);
  }
}

/// Offers as much of the consumer's backlog as it can be sent the slots for.
void ConsumerSet::offer_backlog(Peer& peer, Urgency urgency) {
  if (!peer.gets_frames()) return;
  bool offered = false;
  while (const std::optional<uint32_t> slot = ledger_.next_in_backlog(*peer.account_)) {
    if (!send_slot(peer, pool_.at(*slot), urgency)) break;
    ring::Ledger::offer_from_backlog(*peer.account_);
    offered = true;
  }
  if (offered) peer.doorbell.wake_consumer();
}

void ConsumerSet::remove_slot(const SlotRecord& slot) {
  for (const auto& peer : peers_) peer->slots_.remove(slot);
}

bool ConsumerSet::resume_sending(Peer& peer) {
  peer.slots_.update_unread();
  if (!peer.slots_.send_removals()) handle_send_error(peer);
  offer_backlog(peer, Urgency::can_wait);
  return !peer.slots_.has_unsent_removals() && peer.account_->backlog.empty();
}

bool ConsumerSet::has_unsent_removals() const {
  return std::ranges::any_of(peers_,
                             [](const auto& peer) { return peer->slots_.has_unsent_removals(); });
}

}  // namespace cudaring::producer
