#pragma once

#include "cudaring/packets.hpp"
#include "packets/connection.hpp"
#include "packets/rising_times.hpp"
#include "link/reader_base.hpp"

struct cudaring::Packet::Impl {
  packets::Record record;
  std::vector<std::byte> joined;  ///< The data with its parameter sets, if it needs those.
  uint64_t stream_id = 0;
  uint64_t dropped_before = 0;
  int64_t original_pts_ns = no_time;
};

namespace cudaring::packets {

/// Reads one producer's packets after another's onto one time line, on the application's threads.
/// Its calls are those of PacketConsumer, which documents them. Thread-safe.
class Reader final : public control::ReaderBase {
 public:
  /// `options` have been completed.
  explicit Reader(const PacketConsumerOptions& options);

  Status next(Packet& packet, Deadline deadline);
  void skip_to_keyframe();
  void close() noexcept;
  [[nodiscard]] ConsumerStats stats() const { return common_stats(); }

 private:
  Attempt try_connection(Packet& packet) REQUIRES(reading_);
  Attempt deliver(Connection::Taken taken, Packet& packet) REQUIRES(reading_);
  void restamp(Record& record) REQUIRES(reading_);
  [[nodiscard]] bool is_past_the_end(const Record& record) REQUIRES(reading_);
  Attempt wait_for_news() REQUIRES(reading_);

  bool open_next_connection() override REQUIRES(reading_);
  void drop_connection() override REQUIRES(reading_);
  Attempt between_producers() override REQUIRES(reading_) { return wait_for_news(); }

  const int64_t rewind_ns_;
  const int64_t duration_ns_;
  std::atomic<bool> wants_keyframe_ = false;

  std::shared_ptr<Connection> log_ GUARDED_BY(reading_);  // Null between producers.
  /// The stream id and the sequence number of the last packet delivered.
  std::pair<uint64_t, uint64_t> last_ GUARDED_BY(reading_);

  RisingTimes times_ GUARDED_BY(reading_);
  /// How far the timestamps are ahead of `present_time_ns`. The first packet that has one fixes it.
  std::optional<int64_t> lead_ns_ GUARDED_BY(reading_);

  // When `duration` is over: in the stream's time, and on the clock for a stream that falls silent.
  std::optional<int64_t> end_ns_ GUARDED_BY(reading_);
  Deadline give_up_ GUARDED_BY(reading_);
};

}  // namespace cudaring::packets
