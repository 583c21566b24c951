// The ledger and its takers, under seeded random steps, against a model made of plain queues.
#include <doctest/doctest.h>

#include <algorithm>
#include <deque>
#include <list>
#include <map>
#include <random>
#include <set>

#include "cudaring/error.hpp"
#include "frames/ledger.hpp"
#include "frames/offer_queue.hpp"

namespace cudaring::frames {
namespace {

using link::Terms;

constexpr uint32_t max_slots = 24;

struct Reader {
  Reader(Ledger& ledger, const Terms& asked, uint64_t first_sequence)
      : terms(asked),
        account(ledger.admit(terms, page())),
        offers(page(), terms.max_held, first_sequence) {}

  frames::CellPage page() { return {memory, terms.cell_count()}; }

  alignas(64) std::byte memory[frames::CellPage::size(16)]{};
  Terms terms;
  Ledger::Account& account;
  OfferQueue offers;
  std::optional<OfferQueue::Ticket> sighted;  // An offer that it has seen, and may be too late for.

  // The model.
  std::deque<uint64_t> queue;
  std::map<uint64_t, OfferQueue::Ticket> held;
  uint64_t delivered = 0;
  uint64_t dropped = 0;
  bool left = false;
};

class World {
 public:
  explicit World(uint32_t seed) : random_(seed) {}

  void step() {
    const uint32_t dice = below(100);
    if (dice < 3) return admit();
    if (dice < 28) return publish();
    if (dice < 30) return void(++sequence_);  // A skipped frame.
    if (dice < 36) return compare();
    if (readers_.empty()) return;
    const auto reader = std::next(readers_.begin(), below(readers_.size()));
    if (dice < 58) return look(*reader);
    if (dice < 80) return take(*reader);
    if (dice < 98) return release(*reader);
    if (dice < 99) return leave(*reader);
    ledger_.remove(reader->account);
    readers_.erase(reader);
  }

  uint64_t takes = 0;
  uint64_t lost_races = 0;

 private:
  uint32_t below(size_t bound) { return random_() % bound; }

  void admit() {
    const Terms terms{static_cast<Delivery>(below(3)), 1 + below(6), 1 + below(5)};
    if (ledger_.promised(terms) + writer_share > max_slots) return;
    readers_.emplace_back(ledger_, terms, sequence_ + 1);
  }

  void publish() {
    for (Reader& reader : readers_) {
      if (reader.left || !reader.terms.lossless()) continue;
      ledger_.collect(reader.account);
      REQUIRE(reader.account.has_room() == (reader.queue.size() < reader.terms.buffer_size));
      if (!reader.account.has_room()) return;
    }
    // The ledger may lag behind the consumers here, and must err on the safe side.
    uint32_t slot = last_slot_;
    if (below(8) != 0) {
      for (slot = 0; ledger_.in_use(slot);) REQUIRE(++slot < max_slots);
      REQUIRE_FALSE(needed(slots_).contains(slot));
    }
    last_slot_ = slot;

    ++sequence_;
    for (Reader& reader : readers_) {
      if (reader.left || reader.terms.lossless()) continue;
      ledger_.make_room(reader.account, sequence_);
      while (!reader.queue.empty() && reader.queue[0] + reader.terms.queue_length() <= sequence_) {
        reader.queue.pop_front();
        ++reader.dropped;
      }
    }
    const uint32_t entry = ledger_.free_entry();
    REQUIRE_FALSE(needed(entries_).contains(entry));
    slots_[sequence_] = slot;
    entries_[sequence_] = entry;
    for (Reader& reader : readers_) {
      if (reader.left) continue;
      ledger_.offer(reader.account, sequence_, entry, slot);
      reader.queue.push_back(sequence_);
    }
  }

  static void look(Reader& reader) {
    reader.sighted = reader.offers.oldest_offer();
    REQUIRE((reader.sighted ? reader.sighted->cell.sequence : 0) ==
            (reader.queue.empty() ? 0 : reader.queue[0]));
  }

  void take(Reader& reader) {
    REQUIRE(reader.offers.full() == (reader.held.size() == reader.terms.max_held));
    if (!reader.sighted || reader.offers.full()) return;
    const OfferQueue::Ticket ticket = *reader.sighted;
    reader.sighted.reset();
    const bool on_offer = !reader.queue.empty() && reader.queue[0] == ticket.cell.sequence;
    REQUIRE(reader.offers.take(ticket) == on_offer);
    ++(on_offer ? takes : lost_races);
    if (!on_offer) return;
    REQUIRE(ticket.cell.entry == entries_.at(ticket.cell.sequence));
    reader.queue.pop_front();
    reader.held[ticket.cell.sequence] = ticket;
    ++reader.delivered;
  }

  void release(Reader& reader) {
    if (reader.held.empty()) return;
    const auto frame = std::next(reader.held.begin(), below(reader.held.size()));
    reader.offers.release(frame->second);
    reader.held.erase(frame);
  }

  void leave(Reader& reader) {
    ledger_.revoke_through(reader.account, UINT64_MAX);
    reader.dropped += reader.queue.size();
    reader.queue.clear();
    reader.left = true;
  }

  /// The places of the frames that some consumer may still read.
  [[nodiscard]] std::set<uint32_t> needed(const std::map<uint64_t, uint32_t>& places) const {
    std::set<uint32_t> result;
    for (const Reader& reader : readers_) {
      for (const uint64_t sequence : reader.queue) result.insert(places.at(sequence));
      for (const auto& frame : reader.held) result.insert(places.at(frame.first));
    }
    return result;
  }

  void compare() {
    for (Reader& reader : readers_) {
      ledger_.collect(reader.account);
      REQUIRE(reader.account.queued == reader.queue.size());
      REQUIRE(reader.account.held == reader.held.size());
      REQUIRE(reader.account.delivered == reader.delivered);
      REQUIRE(reader.account.dropped == reader.dropped);
    }
    const std::set<uint32_t> slots = needed(slots_);
    REQUIRE(slots.size() <= ledger_.promised());
    for (uint32_t slot = 0; slot < max_slots; ++slot) {
      REQUIRE(ledger_.in_use(slot) == slots.contains(slot));
    }
  }

  std::mt19937 random_;
  Ledger ledger_{max_slots};
  std::list<Reader> readers_;
  uint64_t sequence_ = 0;
  uint32_t last_slot_ = 0;
  std::map<uint64_t, uint32_t> slots_;  // By sequence number, as are the entries.
  std::map<uint64_t, uint32_t> entries_;
};

TEST_CASE("the ledger agrees with a simple model under random steps") {
  uint64_t takes = 0;
  uint64_t lost_races = 0;
  for (uint32_t seed = 1; seed <= 50; ++seed) {
    CAPTURE(seed);
    World world(seed);
    for (int step = 0; step < 2000; ++step) world.step();
    takes += world.takes;
    lost_races += world.lost_races;
  }
  // Or the steps would have stopped reaching what they are there to test.
  CHECK(takes > 2000);
  CHECK(lost_races > 200);
}

TEST_CASE("any one wrong bit in a cell is a violation or a legal step") {
  for (int bit = 0; bit < 64; ++bit) {
    Ledger ledger(max_slots);
    Reader reader(ledger, {Delivery::drop_oldest, 2, 2}, 1);
    ledger.offer(reader.account, 1, 0, 0);
    reader.page().cells[0] ^= uint64_t{1} << bit;
    if (bit == 1) {  // From offered to released.
      ledger.collect(reader.account);
      CHECK_FALSE(ledger.in_use(0));
    } else {
      CHECK_THROWS_AS(ledger.collect(reader.account), Error);
      CHECK(ledger.slots_of(reader.account) == std::vector<uint32_t>{0});
    }
  }
}

}  // namespace
}  // namespace cudaring::frames
