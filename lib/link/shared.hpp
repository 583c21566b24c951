// What a producer and a consumer have in shared memory. docs/protocol.md is the full account.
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

#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <span>

#include "cudaring/common.hpp"

namespace cudaring::ring {

static_assert(std::atomic<uint64_t>::is_always_lock_free);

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

enum Nap : uint8_t {
  awake = 0,
  napping = 1,
  alerted = 2,  ///< The producer has woken it ahead of an offer, and clears this after the offer.
};

/// The start of a consumer's own page, which both sides can write. It is spread over cache lines by
/// who writes what.
struct PageHeader {
  /// The low half of the sequence number of the last offered frame whose GPU work has ended.
  alignas(64) std::atomic<uint32_t> timeline;
  /// Stored after the cell. A consumer ignores newer cells, so its scan cannot skip an older one.
  alignas(64) std::atomic<uint64_t> last_offered;
  /// The newest frame that was meant for this consumer and got no cell, or has none yet. With it, a
  /// consumer can count the frames that it missed at the very end.
  std::atomic<uint64_t> last_withheld;
  /// Set by a side before it sleeps. The other clears it, and rings the doorbell.
  alignas(64) std::atomic<uint32_t> consumer_asleep;
  /// A Nap, for a consumer that waits on this word as a futex, which is quicker to wake.
  std::atomic<uint32_t> consumer_napping;
  /// The CPU on which the producer last alerted this consumer.
  std::atomic<uint32_t> producer_core;
  alignas(64) std::atomic<uint32_t> producer_asleep;
  alignas(64) std::byte reserved[256];
};
static_assert(sizeof(PageHeader) == 512);

/// A view of a consumer's page: the header, then a cell for each frame that it may queue or hold.
struct Page {
  Page(std::byte* data, uint32_t cell_count)
      : header(reinterpret_cast<PageHeader*>(data)),
        cells(reinterpret_cast<std::atomic<uint64_t>*>(data + sizeof(PageHeader)), cell_count) {}

  static constexpr size_t size(uint32_t cell_count) {
    return sizeof(PageHeader) + (cell_count * sizeof(uint64_t));
  }

  PageHeader* header;
  std::span<std::atomic<uint64_t>> cells;
};

/// Whether the other side asked to be woken. The caller has just made its change with a
/// sequentially consistent store, and the sleeper looks again after setting the flag, so one of
/// the two sees the other.
inline bool claim_wakeup(std::atomic<uint32_t>& asleep) {
  return asleep.load() != 0 && asleep.exchange(0) != 0;
}

/// Copies a struct out of memory that a peer could change at any moment.
template <class Plain>
Plain read_once(const std::byte* data) {
  Plain value{};
  std::memcpy(&value, data, sizeof value);
  // The compiler must use the copy, and not load from the shared original again.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  return value;
}

/// What a consumer asks for in its Hello.
struct Terms {
  Delivery delivery = Delivery::drop_oldest;
  uint32_t buffer_size = 0;
  uint32_t max_held = 0;

  [[nodiscard]] bool lossless() const { return delivery == Delivery::lossless; }
  [[nodiscard]] uint32_t queue_length() const {
    return delivery == Delivery::latest ? 1 : buffer_size;
  }
  [[nodiscard]] uint32_t cell_count() const { return queue_length() + max_held; }
};

/// The start of the ring, which only the producer can write.
struct RingHeader {
  /// Not 0 while the stream is at its end. Set after the last offer, and cleared before a new one.
  std::atomic<uint32_t> ended;
  std::atomic<uint32_t> final_stream_data_bytes;
  std::byte reserved[184];
  /// Padded with zeros. It is only ever shown, so a reader may see parts of two states.
  std::array<std::atomic<char>, limits::name_bytes> source_state;

  void set_source_state(std::string_view state) {
    for (size_t i = 0; i < source_state.size(); ++i)
      source_state[i] = i < state.size() ? state[i] : '\0';
  }
  [[nodiscard]] std::string get_source_state() const {
    const std::string padded(source_state.begin(), source_state.end());
    return printable(padded.substr(0, padded.find('\0')));
  }
};
static_assert(sizeof(RingHeader) == 256);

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

/// What has become of the frames that a frame was made from, if those were pending when it was
/// published. Unlike the rest of an entry it changes after the offer, but not after the signal.
enum class Verdict : uint8_t { none, pending, whole, torn };

constexpr uint64_t verdict_word(uint64_t sequence, Verdict verdict) {
  return (sequence << 2) | static_cast<uint64_t>(verdict);
}

/// A word of an earlier frame stays in its entry, and says nothing of this one.
constexpr Verdict verdict_in(uint64_t word, uint64_t sequence) {
  return word >> 2 == sequence ? static_cast<Verdict>(word & 3) : Verdict::none;
}

/// Follows the FrameDescriptor. Entries of one generation have the same one, and the same caps and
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

}  // namespace cudaring::ring
