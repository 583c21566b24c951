// What the two ends of any ring have in shared memory. docs/internals/protocol.md is the full
// account.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <span>

#include "cudaring/common.hpp"

namespace cudaring::link {

static_assert(std::atomic<uint64_t>::is_always_lock_free);

enum Nap : uint8_t {
  awake = 0,
  napping = 1,
  alerted = 2,  ///< Woken early, ahead of an offer. The producer clears this after the offer.
};

/// What a consumer that sleeps on its doorbell wants to be woken for.
enum Sleep : uint8_t {
  until_offer = 1,
  until_alert = 2,  ///< Also early, ahead of an offer.
};

/// The start of a consumer's own page, which both sides can write. Fields with different writers
/// are on different cache lines.
struct PageHeader {
  /// The low half of the sequence number of the last offered frame whose GPU work has ended.
  alignas(64) std::atomic<uint32_t> timeline;
  /// Stored after the cell. A consumer ignores newer cells, so its scan cannot skip an older one.
  alignas(64) std::atomic<uint64_t> last_offered;
  /// The newest frame that was published to this consumer but has no cell (skipped, or still in the
  /// backlog). It lets a consumer count the frames that it missed at the end of the stream.
  std::atomic<uint64_t> last_withheld;
  /// Set by a side before it sleeps. The other clears it, and rings the doorbell.
  alignas(64) std::atomic<uint32_t> consumer_asleep;  ///< A Sleep.
  /// A Nap, for a consumer that waits on this word as a futex, which is quicker to wake.
  std::atomic<uint32_t> consumer_napping;
  /// The CPU on which the producer last alerted this consumer.
  std::atomic<uint32_t> producer_core;
  alignas(64) std::atomic<uint32_t> producer_asleep;
  /// The consumer's connection task changes it every `heartbeat_period`, if the Welcome asks for
  /// that. It tells a frozen process from one that only reads slowly.
  alignas(64) std::atomic<uint32_t> heartbeat;
  alignas(64) std::byte reserved[192];
};
static_assert(sizeof(PageHeader) == 512);

inline constexpr Timeout heartbeat_period = std::chrono::seconds(1);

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
  int64_t least_interval_ns = 0;  ///< From `max_fps`.
  bool keyframes_only = false;

  [[nodiscard]] bool skips_frames() const { return least_interval_ns > 0 || keyframes_only; }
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
  /// Padded with zeros. It is only for display, so a torn read of two states is harmless.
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

}  // namespace cudaring::link
