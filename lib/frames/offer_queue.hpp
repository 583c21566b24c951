#pragma once

#include <optional>
#include <vector>

#include "frames/shared.hpp"

namespace cudaring::frames {

/// A consumer's side of its page. Not thread-safe.
class OfferQueue {
 public:
  /// A taken frame, and where on the page it is.
  struct Ticket {
    size_t index = 0;
    Cell cell;
  };

  OfferQueue(const CellPage& page, uint32_t max_held, uint64_t first_sequence);

  /// The oldest frame on offer.
  [[nodiscard]] std::optional<Ticket> oldest_offer() const;

  [[nodiscard]] size_t offers() const;

  /// Takes an offer, unless the producer has revoked it. The caller must not be full().
  [[nodiscard]] bool take(const Ticket& offer);

  void release(const Ticket& ticket);

  [[nodiscard]] bool full() const { return held_.size() >= max_held_; }

  /// The sequence numbers of the frames that are taken and not released, oldest first.
  [[nodiscard]] const std::vector<uint64_t>& held() const { return held_; }

  [[nodiscard]] uint64_t last_taken() const { return last_taken_; }

 private:
  CellPage page_;
  uint32_t max_held_;
  uint64_t last_taken_;
  std::vector<uint64_t> held_;
};

}  // namespace cudaring::frames
