#pragma once

#include <vector>

#include "cudaring/packets.hpp"
#include "link/messages.hpp"
#include "link/writing_end.hpp"
#include "packets/peer.hpp"

namespace cudaring::packets {

/// What the application's threads and the control task share: the log's segments, its history and
/// the consumers. Each operation is one atomic step, and none waits. Thread-safe.
class PacketProducerState {
 public:
  using Peer = PacketPeer;
  using Peers = std::vector<std::shared_ptr<Peer>>;
  static constexpr link::Role role = link::Role::packet_consumer;

  explicit PacketProducerState(PacketProducerOptions options);

  [[nodiscard]] const PacketProducerOptions& options() const { return options_; }
  [[nodiscard]] SegmentPool& pool() { return pool_; }
  [[nodiscard]] ProducerStats stats() const;
  void set_history(Timeout length, uint64_t max_bytes);

  // Packets. Only one thread at a time may publish.

  /// What would block publishing a packet now, if anything. Also sets `kept_bytes` to how much of
  /// the log is in use.
  [[nodiscard]] link::Obstacle check_room(uint64_t& kept_bytes);

  /// Adds a record that has been written to the log, and wakes the consumers.
  void commit(LogWriter::Written written, Kind kind, const FrameInfo& info);

  /// Marks the end of the stream, and wakes the consumers.
  void end_stream(Bytes stream_data);

  /// An obstacle while a lossless consumer has packets left to take.
  [[nodiscard]] link::Obstacle check_all_taken();

  // As on a FrameProducerState.
  static bool listens() { return true; }
  void admit(os::Socket& socket, const link::Hello& hello);
  [[nodiscard]] Peers peers() const;
  void let_leave(Peer& peer);
  [[nodiscard]] bool tend(Peer& peer, bool hung_up);
  Deadline do_chores() { return pool_.free_unused(); }
  bool flush(bool clean);
  [[nodiscard]] Peers remove_consumers();
  void free_memory();

  link::WritingEnd end;

 private:
  [[nodiscard]] LogHeader& header() const {
    return *reinterpret_cast<LogHeader*>(end.ring->mapping.data());
  }
  [[nodiscard]] link::Obstacle find_lossless_behind(uint64_t most_bytes) REQUIRES(end.mutex);
  [[nodiscard]] Position needed_from() const REQUIRES(end.mutex);
  void update_position(Peer& peer) REQUIRES(end.mutex);
  bool send_segments(Peer& peer, Peer::Urgency urgency) REQUIRES(end.mutex);
  void mark_ended(Bytes stream_data) REQUIRES(end.mutex);
  void warn_of_short_history() REQUIRES(end.mutex);

  const PacketProducerOptions options_;
  SegmentPool pool_;

  History history_ GUARDED_BY(end.mutex);
  Segments segments_ GUARDED_BY(end.mutex);
  Peers peers_ GUARDED_BY(end.mutex);
  std::string media_type_ GUARDED_BY(end.mutex);
  bool ended_ GUARDED_BY(end.mutex) = false;
  bool warned_of_overflow_ GUARDED_BY(end.mutex) = false;
  bool warned_of_no_keyframe_ GUARDED_BY(end.mutex) = false;
};

}  // namespace cudaring::packets
