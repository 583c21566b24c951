#include "frames/ledger.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "base/fail.hpp"
#include "base/probe.hpp"

namespace cudaring::frames {

using State = Cell::State;

namespace {

uint64_t oldest_queued(const Ledger::Account& account) {
  uint64_t oldest = account.backlog.empty() ? UINT64_MAX : account.backlog.front().sequence;
  for (const Cell& cell : account.cells) {
    if (cell.state == State::offered) oldest = std::min(oldest, cell.sequence);
  }
  return oldest;
}

}  // namespace

Ledger::Ledger(uint32_t max_slots) : entries_(max_slots), slot_references_(max_slots) {}

uint32_t Ledger::promised(const link::Terms& newcomer) const {
  uint32_t own = 0;
  uint32_t shared = 0;
  const auto add = [&](const link::Terms& terms) {
    own += terms.max_held + (terms.skips_frames() ? terms.queue_length() : 0);
    if (!terms.skips_frames()) shared = std::max(shared, terms.queue_length());
  };
  add(newcomer);
  for (const Account& account : accounts_) {
    if (account.leaving) {
      own += account.held;
    } else {
      add(account.terms);
    }
  }
  return own + shared;
}

Ledger::Account& Ledger::admit(const link::Terms& terms, const CellPage& page) {
  return accounts_.emplace_back(Account{terms, page, std::vector<Cell>(terms.cell_count())});
}

void Ledger::leave(Account& account) {
  account.leaving = true;
  revoke_through(account, UINT64_MAX);
}

void Ledger::remove(Account& account) {
  drop_backlog_through(account, UINT64_MAX);
  for (Cell& cell : account.cells) {
    if (cell.state != State::empty) forget(account, cell);
  }
  accounts_.remove_if([&](const Account& other) { return &other == &account; });
}

void Ledger::collect(Account& account) {
  // Offered cells are read before taken ones. Seeing a take makes the earlier releases visible to
  // the second pass, so a well-behaved consumer never appears to hold too many frames.
  for (const State state : {State::offered, State::taken}) {
    for (size_t i = 0; i < account.cells.size(); ++i) {
      if (account.cells[i].state == state) observe(account, i);
    }
  }
  if (account.held > account.terms.max_held) violation("it holds more frames than it asked for");
}

void Ledger::observe(Account& account, size_t index) {
  Cell& cell = account.cells[index];
  // Pairs with the swap in OfferQueue::take() and the store in OfferQueue::release().
  const uint64_t word = account.page.cells[index].load();
  if (word == cell.word()) return;

  const bool released = word == cell.word_in(State::released);
  if (!released && word != cell.word_in(State::taken)) violation("it scribbled on its page");
  if (cell.state == State::offered) {
    cell.state = State::taken;
    --account.queued;
    ++account.held;
    ++account.delivered;
  }
  if (released) forget(account, cell);
}

void Ledger::revoke_through(Account& account, uint64_t sequence) {
  for (size_t i = 0; i < account.cells.size(); ++i) {
    Cell& cell = account.cells[i];
    if (cell.state != State::offered || cell.sequence > sequence) continue;
    uint64_t expected = cell.word();
    if (account.page.cells[i].compare_exchange_strong(expected, Cell{}.word())) {
      probe::step("producer.revoked");
      ++account.dropped;
      forget(account, cell);
    } else if (observe(account, i); cell.state == State::offered) {
      violation("it scribbled on its page");  // The word changed, and changed back.
    }
  }
  drop_backlog_through(account, sequence);
  collect(account);
}

void Ledger::make_room(Account& account, uint64_t sequence) {
  if (account.terms.lossless()) return;
  if (account.terms.skips_frames()) {
    collect(account);
    if (!account.has_room()) revoke_through(account, oldest_queued(account));
  } else if (const uint32_t length = account.terms.queue_length(); sequence > length) {
    revoke_through(account, sequence - length);
  }
}

uint32_t Ledger::free_entry() const {
  const auto found = std::ranges::find(entries_, 0U, &EntryUse::references);
  if (found == entries_.end()) throw std::logic_error("every entry of the ring is in use");
  return static_cast<uint32_t>(found - entries_.begin());
}

void Ledger::offer(Account& account, uint64_t sequence, uint32_t entry, uint32_t slot) {
  put_on_page(account, {State::offered, entry, sequence});
  reserve(account, entry, slot);
}

void Ledger::reserve(Account& account, uint32_t entry, uint32_t slot) {
  ++account.queued;
  add_reference(entry, slot);
}

void Ledger::add_reference(uint32_t entry, uint32_t slot) {
  ++entries_[entry].references;
  entries_[entry].slot = slot;
  ++slot_references_[slot];
}

void Ledger::drop_reference(uint32_t entry) {
  --entries_[entry].references;
  --slot_references_[entries_[entry].slot];
}

void Ledger::keep_as_last(uint64_t sequence, uint32_t entry, uint32_t slot) {
  forget_last();
  add_reference(entry, slot);
  last_ = {sequence, entry, slot};
}

bool Ledger::forget_last() {
  if (last_) drop_reference(last_->entry);
  return std::exchange(last_, std::nullopt).has_value();
}

void Ledger::keep_as_last_keyframe(std::optional<LastFrame> frame) {
  if (last_keyframe_) drop_reference(last_keyframe_->entry);
  if (frame) add_reference(frame->entry, frame->slot);
  last_keyframe_ = frame;
}

void Ledger::put_on_page(Account& account, const Cell& offer) {
  const auto cell = std::ranges::find(account.cells, State::empty, &Cell::state);
  if (cell == account.cells.end()) throw std::logic_error("an offer was made to a full queue");
  *cell = offer;

  // Both pair with the loads in OfferQueue::oldest_offer(), and publish the entry.
  account.page.cells[cell - account.cells.begin()].store(cell->word(), std::memory_order_release);
  probe::step("producer.half-offered");
  account.page.header->last_offered.store(offer.sequence);
}

void Ledger::add_to_backlog(Account& account, uint64_t sequence, uint32_t entry, uint32_t slot) {
  account.backlog.push_back({State::offered, entry, sequence});
  reserve(account, entry, slot);
  account.page.header->last_withheld = sequence;
}

std::optional<uint32_t> Ledger::next_in_backlog(const Account& account) const {
  if (account.backlog.empty()) return std::nullopt;
  return entries_[account.backlog.front().entry].slot;
}

void Ledger::offer_from_backlog(Account& account) {
  put_on_page(account, account.backlog.front());
  account.backlog.pop_front();
}

void Ledger::drop_backlog_through(Account& account, uint64_t sequence) {
  for (auto& backlog = account.backlog; !backlog.empty() && backlog.front().sequence <= sequence;
       backlog.pop_front()) {
    ++account.dropped;
    forget(account, backlog.front());
  }
}

void Ledger::skip(Account& account, uint64_t sequence) {
  ++account.dropped;
  ++account.left_out;
  account.page.header->last_withheld = sequence;
}

void Ledger::pass_over(Account& account, uint64_t sequence) {
  ++account.dropped;
  ++account.passed_over;
  account.page.header->last_withheld = sequence;
}

std::vector<uint32_t> Ledger::slots_of(const Account& account) const {
  std::vector<uint32_t> slots;
  for (const Cell& cell : account.cells) {
    if (cell.state != State::empty) slots.push_back(entries_[cell.entry].slot);
  }
  return slots;
}

void Ledger::forget(Account& account, Cell& cell) {
  --(cell.state == State::offered ? account.queued : account.held);
  drop_reference(cell.entry);
  cell = {};
}

}  // namespace cudaring::frames
