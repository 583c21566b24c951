#pragma once

#include <functional>
#include <string>
#include <vector>

#include "frames/producer/peer.hpp"
#include "link/writing_end.hpp"

namespace cudaring::frames {

/// A producer's consumers. It keeps the ledger in step with their pages, sends them slots, and
/// makes their offers. One that breaks the protocol is marked as faulty, for the control task to
/// remove. It never waits. The caller holds the WritingEnd's mutex.
class ConsumerSet {
 public:
  ConsumerSet(link::WritingEnd& end, Ledger& ledger, SlotPool& pool)
      : end_(end), ledger_(ledger), pool_(pool) {}

  [[nodiscard]] const Peers& all() const { return peers_; }
  [[nodiscard]] bool has_lossless() const;
  [[nodiscard]] std::vector<PeerStats> reports() const;

  // Admitting and removing consumers.

  /// Throws ErrorCode::refused if a ring of `max_slots` has no room for a consumer with `terms`.
  void check_room(const link::Terms& terms, uint32_t max_slots);

  /// Adds a consumer that has been sent its Welcome, with that many descriptors.
  void add(std::shared_ptr<FramePeer> peer, size_t descriptors_sent);

  /// Handles the consumer's Goodbye. It gets no more frames, and keeps the frames that it holds.
  void let_leave(FramePeer& peer);

  /// Forgets a consumer that has hung up or is faulty, and tells the application.
  void remove(FramePeer& peer);

  /// The consumers are disconnected when the result is destroyed.
  [[nodiscard]] Peers remove_all() { return std::exchange(peers_, {}); }

  // Demand. Only an on-demand producer's consumers have a heartbeat.

  /// Finds out which consumers are frozen, and empties their queues, which would be stale by the
  /// time they run again. Returns how soon to call it again.
  Timeout check_heartbeats();

  [[nodiscard]] Demand demand() const;

  // Frames.

  /// Notes what each consumer has taken and released.
  void collect();

  /// A lossless consumer whose queue is full, or that cannot be sent `slot` yet, if there is one.
  [[nodiscard]] Obstacle find_lossless_without_room(const SlotRecord* slot);

  /// A lossless consumer that has not taken all of its frames.
  [[nodiscard]] Obstacle find_lossless_with_frames();

  /// Appends the consumers that get this frame, and counts it as dropped for the others.
  void choose_audience(uint64_t sequence, const FrameFilter::Candidate& frame, Peers& audience);

  /// Takes back the offers that frame `sequence` pushes out of the audience's queues.
  void make_room(const Peers& audience, uint64_t sequence);

  /// Offers the frame that is described in `entry`. It does not wake the audience.
  void offer(const Peers& audience, uint64_t sequence, uint32_t entry, const SlotRecord& slot);

  /// Queues a frame that the ledger has kept for a new consumer. The control task then offers it.
  void queue_earlier_frame(FramePeer& peer, const Ledger::LastFrame& frame);

  /// Counts a skipped frame as dropped for every consumer.
  void skip(uint64_t sequence);

  /// Call it before marking the end, after which no offer may come. It drops the frames whose slots
  /// cannot be sent even now.
  void flush_backlogs();

  // Messages that may have to wait for room in a consumer's socket.

  /// Tells the consumers that have this slot to unmap it.
  void remove_slot(const SlotRecord& slot);

  /// Retries the deferred slots and removals. False if some are still unsent.
  bool resume_sending(FramePeer& peer);
  [[nodiscard]] bool has_unsent_removals() const;

 private:
  template <class Update>
  void with_account(FramePeer& peer, Update update);
  template <class Check>
  Obstacle find_lossless(Check check);
  void collect(FramePeer& peer);
  bool send_slot(FramePeer& peer, const SlotRecord& slot, SlotSender::Urgency urgency);
  void handle_send_error(FramePeer& peer);
  void offer_backlog(FramePeer& peer, SlotSender::Urgency urgency);

  link::WritingEnd& end_;
  Ledger& ledger_;
  SlotPool& pool_;
  Peers peers_;
};

}  // namespace cudaring::frames
