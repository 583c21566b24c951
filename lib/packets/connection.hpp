#pragma once

#include <memory>
#include <optional>

#include "base/mutex.hpp"
#include "link/link.hpp"
#include "packets/keyframe_gate.hpp"

namespace cudaring::packets {

/// A connection to one producer's ring of packets. It follows the log, and skips packets that could
/// not be decoded. Thread-safe.
class PacketConnection {
 public:
  /// Throws a violation if the welcome makes no sense.
  PacketConnection(link::Admission admission, const link::Terms& terms,
                   std::shared_ptr<const link::Wakeups> wakeups,
                   std::shared_ptr<link::Counters> counters);

  /// The stream's time when this consumer was admitted, or no_time if it had no packet yet.
  [[nodiscard]] int64_t stream_time_at_join_ns() const { return stream_time_at_join_ns_; }
  [[nodiscard]] int64_t joined_ns() const { return joined_ns_; }
  /// The time of the oldest keyframe at that moment, or no_time if there was none.
  [[nodiscard]] int64_t oldest_at_join_ns() const { return oldest_at_join_ns_; }

  enum class State : uint8_t {
    taken,
    empty,     ///< No packet has come.
    skipping,  ///< Many packets were skipped. The caller should check its deadline, and retry.
    ended,     ///< The stream has ended, and nothing is left to take.
    over,      ///< The connection has ended, and nothing is left to take.
  };

  struct Taken {
    State state = State::empty;
    LogRecord record;  ///< It has parameter sets only if the consumer needs them.
    uint64_t dropped_before = 0;
  };
  [[nodiscard]] Taken take();

  /// Counts the packet that was taken last.
  void note_delivered();

  void skip_to_keyframe();

  /// Takes no more packets, and unlike leave() does not count the rest as dropped.
  void complete();

  [[nodiscard]] std::vector<std::byte> final_stream_data() const;

  // See FrameConnection. A packet is complete once it is visible, and is never held.
  [[nodiscard]] std::string source_state() const { return header_.ring.get_source_state(); }
  [[nodiscard]] size_t queued() const;
  void read_messages();
  link::Outcome disconnect();
  static uint32_t count_held() { return 0; }
  static bool wants_messages() { return true; }
  static Deadline do_chores() { return {}; }
  static bool has_pending_frame() { return false; }
  static std::vector<uint64_t> take_torn_frames() { return {}; }

  link::Link link;

 private:
  [[nodiscard]] PacketPage& page() const {
    return *reinterpret_cast<PacketPage*>(link.doorbell.page()->data());
  }
  [[nodiscard]] std::optional<LogRecord> read_next() REQUIRES(link.mutex);
  [[nodiscard]] State state_with_nothing_to_take(bool ended) REQUIRES(link.mutex);
  void count_dropped(uint64_t packets);
  void receive_segments() REQUIRES(link.mutex);
  void drop_the_rest();

  const bool lossless_;
  const int64_t joined_ns_ = now_ns();
  int64_t stream_time_at_join_ns_ = no_time;
  int64_t oldest_at_join_ns_ = no_time;
  os::SparseReader ring_;
  const LogHeader& header_;

  LogReader log_ GUARDED_BY(link.mutex);
  KeyframeGate gate_ GUARDED_BY(link.mutex);
  Position position_ GUARDED_BY(link.mutex);
  uint64_t last_read_ GUARDED_BY(link.mutex);  // Sequence numbers.
  uint64_t last_taken_ GUARDED_BY(link.mutex);
  bool is_complete_ GUARDED_BY(link.mutex) = false;
};

}  // namespace cudaring::packets
