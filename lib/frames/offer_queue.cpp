#include "frames/offer_queue.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace cudaring::frames {

using State = Cell::State;

OfferQueue::OfferQueue(const CellPage& page, uint32_t max_held, uint64_t first_sequence)
    : page_(page), max_held_(max_held), last_taken_(first_sequence - 1) {}

std::optional<OfferQueue::Ticket> OfferQueue::oldest_offer() const {
  // These loads pair with the stores in Ledger::put_on_page().
  const uint64_t newest = page_.header->last_offered.load();
  std::optional<Ticket> oldest;
  if (newest <= last_taken_) return oldest;
  for (size_t i = 0; i < page_.cells.size(); ++i) {
    const Cell cell = Cell::from_word(page_.cells[i].load(std::memory_order_acquire));
    if (cell.state != State::offered || cell.sequence > newest) continue;
    if (!oldest || cell.sequence < oldest->cell.sequence) oldest = Ticket{i, cell};
  }
  return oldest;
}

size_t OfferQueue::offers() const {
  return std::ranges::count_if(page_.cells, [](const std::atomic<uint64_t>& word) {
    return Cell::from_word(word.load()).state == State::offered;
  });
}

bool OfferQueue::take(const Ticket& offer) {
  uint64_t expected = offer.cell.word();
  if (!page_.cells[offer.index].compare_exchange_strong(expected,
                                                        offer.cell.word_in(State::taken))) {
    return false;
  }
  if (offer.cell.sequence <= last_taken_) violation("it offered an old frame again");
  last_taken_ = offer.cell.sequence;
  held_.push_back(last_taken_);
  return true;
}

void OfferQueue::release(const Ticket& ticket) {
  // Pairs with the load in Ledger::observe(): the reads of the slot come before its reuse.
  page_.cells[ticket.index].store(ticket.cell.word_in(State::released), std::memory_order_release);
  std::erase(held_, ticket.cell.sequence);
}

}  // namespace cudaring::frames
