#pragma once

#include <vector>

#include "cudaring/packets.hpp"
#include "packets/peer.hpp"
#include "link/producer_base.hpp"
#include "link/messages.hpp"

namespace cudaring::packets {

/// What the application's threads and the control thread share: the log's segments, its history and
/// the consumers. Each operation is one atomic step, and none waits. Thread-safe.
class ProducerState final : public control::ProducerBase {
 public:
  /// `options` have been completed.
  explicit ProducerState(PacketProducerOptions options);

  [[nodiscard]] const PacketProducerOptions& options() const { return options_; }
  [[nodiscard]] SegmentPool& pool() { return pool_; }
  [[nodiscard]] ring::RingReport stats() const;
  void set_history(Timeout length, uint64_t max_bytes);

  // Packets. Only one thread at a time may publish.

  /// What would keep a packet from being published now. Unless there is something, it sets
  /// `kept_bytes` to how much of the log is in use.
  [[nodiscard]] control::Obstacle check_room(uint64_t& kept_bytes);

  /// Adds a record that has been written to the log, and wakes the consumers.
  void commit(LogWriter::Written written, Kind kind, const FrameInfo& info);

  /// Marks the end of the stream, and wakes the consumers.
  void end_stream(Bytes stream_data);

  /// An obstacle while a lossless consumer has packets left to take.
  [[nodiscard]] control::Obstacle check_all_taken();

  // For the control thread.

  /// Answers an observer with a Report, and a consumer with a Welcome. A refusal is thrown.
  void answer_hello(os::Socket& socket, const ring::Hello& hello);

  [[nodiscard]] control::Peers peers() const override;
  void let_leave(control::Peer& peer) override;
  void mark_faulty(control::Peer& peer, const Error& error) override;
  [[nodiscard]] bool tend(control::Peer& peer, bool hung_up) override;
  [[nodiscard]] control::Peers remove_consumers() override;

  // Stopping.

  /// Sends the consumers what they lack. With `clean`, it also marks the end of the stream.
  void flush(bool clean);
  void remove_segments();

 private:
  [[nodiscard]] LogHeader& header() const {
    return *reinterpret_cast<LogHeader*>(ring_.mapping.data());
  }
  [[nodiscard]] ring::RingHeader& ring_header() const override { return header().ring; }
  [[nodiscard]] uint32_t count_receiving() const override REQUIRES(mutex_);
  [[nodiscard]] control::Obstacle find_lossless_behind(uint64_t most_bytes) REQUIRES(mutex_);
  [[nodiscard]] Position needed_from() const REQUIRES(mutex_);
  void update_position(Peer& peer) REQUIRES(mutex_);
  bool send_segments(Peer& peer, Peer::Urgency urgency) REQUIRES(mutex_);
  void note_fault(Peer& peer, const Error& error) REQUIRES(mutex_);
  void mark_ended(Bytes stream_data) REQUIRES(mutex_);
  void warn_of_short_history() REQUIRES(mutex_);

  const PacketProducerOptions options_;
  const std::string printable_address_;
  const os::SharedMemory ring_{"cudaring-ring", ring_bytes, os::Access::read};
  SegmentPool pool_;

  History history_ GUARDED_BY(mutex_);
  Segments segments_ GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<Peer>> peers_ GUARDED_BY(mutex_);
  std::string media_type_ GUARDED_BY(mutex_);
  bool ended_ GUARDED_BY(mutex_) = false;
  bool warned_of_overflow_ GUARDED_BY(mutex_) = false;
  bool warned_of_no_keyframe_ GUARDED_BY(mutex_) = false;
  bool warned_of_send_error_ GUARDED_BY(mutex_) = false;
};

}  // namespace cudaring::packets
