#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "os/fd.hpp"
#include "ring/messages.hpp"

namespace cudaring::consumer {

/// A slot that the reader has not mapped yet.
struct NewSlot {
  ring::AddSlot description;
  os::Fd fd;
};

/// The slots that a producer has sent, on their way from the socket to the reader. Not thread-safe.
class SlotInbox {
 public:
  explicit SlotInbox(uint32_t max_slots) : max_slots_(max_slots) {}

  void add(NewSlot slot);

  /// Says whether the reader has that slot to unmap.
  bool remove(uint64_t id);

  [[nodiscard]] bool has(uint64_t id) const { return mapped_.contains(id) || new_.contains(id); }

  /// Hands a slot to the reader, or gives nothing if the reader has it already.
  [[nodiscard]] std::optional<NewSlot> claim(uint64_t id);

  /// Mapped slots that have been removed since the last call.
  [[nodiscard]] std::vector<uint64_t> take_removed() { return std::exchange(removed_, {}); }

  /// Closes the slots that nobody has claimed, once no more frames will be taken.
  void discard_unclaimed() { new_.clear(); }

 private:
  uint32_t max_slots_;
  std::map<uint64_t, NewSlot> new_;
  std::set<uint64_t> mapped_;
  std::vector<uint64_t> removed_;
};

}  // namespace cudaring::consumer
