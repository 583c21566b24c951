// A page on which anything may be stored between the steps of an honest Ledger and an honest
// OfferQueue. Each may cry violation, but neither leaves its bounds, and the counts stay right.
#include "faults/fuzz/input.hpp"
#include "frames/ledger.hpp"
#include "frames/offer_queue.hpp"

using namespace cudaring;

namespace {

constexpr uint32_t slots = 9;

class Table {
 public:
  explicit Table(const link::Terms& terms)
      : cells_(terms.cell_count()),
        page_(make_page()),
        account_(ledger_.admit(terms, page_)),
        queue_(page_, terms.max_held, 1) {}

  void play(fuzz::Input& input) {
    const auto move = input.take<uint8_t>();
    auto& cell = cells_[(move / 8) % cells_.size()];
    switch (move % 8) {
      case 0: cell = input.take<uint64_t>(); break;
      case 1: cell ^= uint64_t{1} << (input.take<uint8_t>() % 20); break;
      case 2: header_.last_offered = input.take<uint64_t>(); break;
      case 3: producing_ = producing_ && fuzz::accepted([&] { ledger_.collect(account_); }); break;
      case 4:
      case 5: producing_ = producing_ && fuzz::accepted([&] { offer(); }); break;
      case 6: consuming_ = consuming_ && fuzz::accepted([&] { take(); }); break;
      default: release();
    }
  }

  void finish() {
    fuzz::require(ledger_.slots_of(account_).size() == account_.queued + account_.held);
    ledger_.remove(account_);
    for (uint32_t slot = 0; slot < slots; ++slot) fuzz::require(!ledger_.in_use(slot));
  }

 private:
  /// The cells have an allocation of their own, so that a step past either end is seen.
  frames::CellPage make_page() {
    frames::CellPage page(reinterpret_cast<std::byte*>(&header_), 0);
    page.cells = cells_;
    return page;
  }

  void offer() {
    ledger_.collect(account_);
    if (account_.terms.lossless() && !account_.has_room()) return;
    ledger_.make_room(account_, ++sequence_);
    const uint32_t entry = ledger_.free_entry();
    ledger_.offer(account_, sequence_, entry, entry);
  }

  void take() {
    const uint64_t last = queue_.last_taken();
    const auto ticket = queue_.oldest_offer();
    if (!ticket || queue_.full() || !queue_.take(*ticket)) return;
    fuzz::require(ticket->cell.sequence > last);
    tickets_.push_back(*ticket);
  }

  void release() {
    if (tickets_.empty()) return;
    queue_.release(tickets_.back());
    tickets_.pop_back();
    fuzz::require(queue_.held().size() == tickets_.size());
  }

  link::PageHeader header_{};
  std::vector<std::atomic<uint64_t>> cells_;
  frames::CellPage page_;
  frames::Ledger ledger_{slots};
  frames::Ledger::Account& account_;
  frames::OfferQueue queue_;
  std::vector<frames::OfferQueue::Ticket> tickets_;
  uint64_t sequence_ = 0;
  bool producing_ = true;
  bool consuming_ = true;
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  fuzz::Input input(data, size);
  const auto terms = input.take<uint8_t>();
  Table table({static_cast<Delivery>(terms % 3), 1 + (terms / 4U % 4), 1 + (terms / 16U % 4)});
  while (!input.empty()) table.play(input);
  table.finish();
  return 0;
}
