// What the two ends of a ring of frames have in shared memory, besides link/shared.hpp.
//
//   producer                                         consumer
//      |<------------------- Hello ---------------------|
//      |------ Welcome + ring, page, doorbell --------->|
//      |------ AddSlot + memory (once a slot) --------->|
//      |  enqueues the timeline write                   |
//      |  fills an entry of the ring                    |
//      |  cell = offered  ...... futex or doorbell ....>|  (only if it sleeps)
//      |                                                |  cell: offered -> taken
//      |                                                |  its stream waits for the timeline
//      |                                                |  its GPU work ends
//      |  collects the cell                             |  cell = released
//      |<------------------ Goodbye --------------------|
#pragma once

#include "link/shared.hpp"

namespace cudaring::frames {

/// One offer of one frame to one consumer, in a single word. Every hand-over is one atomic step:
///
///   empty ---offer (producer stores)---> offered ---take (consumer swaps)---> taken
///     ^                                    |                                    |
///     +-------revoke (producer swaps)------+                release (consumer stores)
///                                                                               v
///   The producer may make a new offer in a cell that is empty or                released
///
/// The sequence number makes each offer's word unique, so a stale swap always fails.
struct Cell {
  enum class State : uint8_t { empty, offered, taken, released };

  State state = State::empty;
  uint32_t entry = 0;     // 14 bits
  uint64_t sequence = 0;  // 48 bits: ninety years at 100,000 frames a second

  static constexpr Cell from_word(uint64_t word) {
    return {static_cast<State>(word & 3), static_cast<uint32_t>(word >> 2) & 0x3fff, word >> 16};
  }
  [[nodiscard]] constexpr uint64_t word() const { return word_in(state); }
  [[nodiscard]] constexpr uint64_t word_in(State other) const {
    return (sequence << 16) | (uint64_t{entry} << 2) | static_cast<uint64_t>(other);
  }
};
static_assert(limits::slots <= 0x3fff);

/// A view of a consumer's page: the header, then a cell for each frame that it may queue or hold.
struct CellPage {
  CellPage(std::byte* data, uint32_t cell_count)
      : header(reinterpret_cast<link::PageHeader*>(data)),
        cells(reinterpret_cast<std::atomic<uint64_t>*>(data + sizeof(link::PageHeader)),
              cell_count) {}

  static constexpr size_t size(uint32_t cell_count) {
    return sizeof(link::PageHeader) + (cell_count * sizeof(uint64_t));
  }

  link::PageHeader* header;
  std::span<std::atomic<uint64_t>> cells;
};

/// The start of an entry of the ring. It does not change while a cell refers to it.
struct FrameDescriptor {
  uint64_t sequence;
  uint64_t slot_id;
  int64_t pts_ns, dts_ns, duration_ns;
  int64_t capture_time_ns, present_time_ns, publish_time_ns;
  uint64_t offset, offset_end;
  uint32_t flags;
  uint32_t metadata_bytes;
  uint64_t generation;
};

/// Whether a relayed frame's sources turned out intact, if they were pending when it was published.
/// Unlike the rest of an entry it may change after the offer, but not after the signal.
enum class Verdict : uint8_t { none, pending, whole, torn };

constexpr uint64_t verdict_word(uint64_t sequence, Verdict verdict) {
  return (sequence << 2) | static_cast<uint64_t>(verdict);
}

/// Gives Verdict::none for a stale word that an earlier frame left in the entry.
constexpr Verdict verdict_in(uint64_t word, uint64_t sequence) {
  return word >> 2 == sequence ? static_cast<Verdict>(word & 3) : Verdict::none;
}

/// Follows the FrameDescriptor. Entries of one generation have the same FormatDescriptor, caps and
/// stream data.
struct FormatDescriptor {
  struct Plane {
    uint64_t offset, stride, row_bytes, rows;
  };

  uint32_t caps_bytes, stream_data_bytes;
  uint32_t width, height;
  uint64_t size;
  uint64_t plane_count;
  char format[limits::format_bytes + 1];
  Plane planes[limits::planes];
  std::byte reserved[224];
};
static_assert(sizeof(FrameDescriptor) == 96 && sizeof(FormatDescriptor) == 416);

}  // namespace cudaring::frames
