#pragma once

#include "cudaring/packets.hpp"
#include "link/reading_end.hpp"
#include "packets/connection.hpp"
#include "packets/rising_times.hpp"

struct cudaring::Packet::Impl {
  packets::LogRecord record;
  std::vector<std::byte> joined;  ///< The data with its parameter sets, if it needs those.
  uint64_t stream_id = 0;
  uint64_t dropped_before = 0;
  int64_t original_pts_ns = no_time;
};

namespace cudaring::packets {

/// Reads packets from successive producers with continuous timestamps, on the application's
/// threads. PacketConsumer documents the calls. Thread-safe.
class PacketReader {
 public:
  explicit PacketReader(const PacketConsumerOptions& options);

  Status next(Packet& packet, Deadline deadline);
  void skip_to_keyframe();
  void leave();
  void close() noexcept;

  link::ReadingEnd<PacketConnection> end;

 private:
  link::Attempt try_next(Packet& packet) REQUIRES(end.reading);
  link::Attempt try_connection(Packet& packet) REQUIRES(end.reading);
  link::Attempt deliver(PacketConnection::Taken taken, Packet& packet) REQUIRES(end.reading);
  void restamp(LogRecord& record) REQUIRES(end.reading);
  [[nodiscard]] bool is_past_the_end(const LogRecord& record) REQUIRES(end.reading);
  link::Attempt wait_for_news() REQUIRES(end.reading);

  bool adopt() REQUIRES(end.reading);
  void check_start(const PacketConnection& log) const;
  void leave_connection() REQUIRES(end.reading);

  const int64_t rewind_ns_;
  const int64_t start_ns_;
  const int64_t duration_ns_;
  std::atomic<bool> wants_keyframe_ = false;

  /// The stream id and the sequence number of the last packet delivered.
  std::pair<uint64_t, uint64_t> last_ GUARDED_BY(end.reading);

  bool has_joined_ GUARDED_BY(end.reading) = false;

  RisingTimes times_ GUARDED_BY(end.reading);
  /// How far the timestamps are ahead of `present_time_ns`. Set by the first timestamped packet.
  std::optional<int64_t> lead_ns_ GUARDED_BY(end.reading);

  // When `duration` is over: in the stream's time, and on the clock for a stream that falls silent.
  std::optional<int64_t> end_ns_ GUARDED_BY(end.reading);
  Deadline give_up_ GUARDED_BY(end.reading);
};

}  // namespace cudaring::packets
