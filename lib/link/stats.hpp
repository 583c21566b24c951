// Every statistic, once: its tag on the wire, its name and its member. The Report message follows
// from these tables, and so do the Fields that the elements, Python and the command show.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "cudaring/stats.hpp"

namespace cudaring::ring {

/// The numbers are part of the wire protocol.
enum class Kind : uint8_t { frames = 0, packets = 1 };

constexpr auto names_of(Kind) {
  return std::to_array<std::string_view>({"frames", "packets"});
}

/// PeerStats, and the statistics that the frozen public struct lacks.
struct PeerReport : PeerStats {
  uint32_t max_held = 0;
  uint32_t queue_length = 0;
  bool leaving = false;  ///< It takes no more frames, and has room only for those that it holds.
  uint64_t id = 0;       ///< Counts this producer's consumers from 1, so names need not differ.
  int64_t idle_ns = no_time;  ///< Since it last took a frame, or else since it joined.
  uint64_t skipped = 0;       ///< Those of `dropped` that Delivery::latest passed over on purpose.
};

/// ProducerStats, and the statistics that it lacks. `peers` stands in for its `consumers`.
struct RingReport : ProducerStats {
  uint32_t max_slots = 0;
  uint32_t reserved_slots = 0;  ///< What the consumers and the writer have been promised.
  uint64_t ring_bytes = 0;      ///< Host memory for frame descriptions and the consumers' pages.
  std::vector<PeerReport> peers;
  Kind kind = Kind::frames;

  // Of a ring of packets.
  int64_t history_ns = 0;      ///< From the oldest keyframe to the newest packet.
  uint64_t history_bytes = 0;  ///< Of those packets, with their descriptions.
  uint64_t max_bytes = 0;
  uint64_t keyframes = 0;  ///< In the history.
  uint64_t overflows = 0;  ///< How often `max_bytes` has cut the history short.
  uint32_t segments = 0;

  // From Producer::report_source().
  std::string source_state;
  std::string source_error;  ///< The last one, which stays when the source recovers.
  uint64_t source_errors = 0;

  // From Producer::count_source_faults().
  uint64_t source_mended_times = 0;  ///< Timestamps that were wrong or missing.
  uint64_t source_discarded = 0;     ///< Pictures that were incomplete, or could not be decoded.
};

// A tag or a name that has been released keeps its meaning for ever.

void fields(auto& field, PeerReport& peer) {
  field(1, "name", peer.name);
  field(2, "delivery", peer.delivery);
  field(3, "delivered", peer.delivered);
  field(4, "dropped", peer.dropped);
  field(5, "held", peer.held);
  field(6, "lag", peer.lag);
  field(7, "max_held", peer.max_held);
  field(8, "queue_length", peer.queue_length);
  field(9, "leaving", peer.leaving);
  field(10, "id", peer.id);
  field(11, "idle_ns", peer.idle_ns);
  field(12, "skipped", peer.skipped);
}

void fields(auto& field, RingReport& ring) {
  field(1, "stream_id", ring.stream_id);
  field(2, "memory", ring.memory);
  field(3, "sync_mode", ring.sync_mode);
  field(4, "format", ring.format);
  field(5, "width", ring.width);
  field(6, "height", ring.height);
  field(7, "frames", ring.frames);
  field(8, "last_frame_age_ns", ring.last_frame_age_ns);
  field(9, "dropped", ring.dropped);
  field(10, "copies", ring.copies);
  field(11, "copy_reasons", ring.copy_reasons);
  field(12, "slots", ring.slots);
  field(13, "bytes", ring.bytes);
  field(14, "paced_ns", ring.paced_ns);
  field(15, "consumers", ring.peers);
  field(16, "max_slots", ring.max_slots);
  field(17, "reserved_slots", ring.reserved_slots);
  field(18, "ring_bytes", ring.ring_bytes);
  field(19, "kind", ring.kind);
  field(20, "history_ns", ring.history_ns);
  field(21, "history_bytes", ring.history_bytes);
  field(22, "max_bytes", ring.max_bytes);
  field(23, "keyframes", ring.keyframes);
  field(24, "overflows", ring.overflows);
  field(25, "segments", ring.segments);
  field(26, "source_state", ring.source_state);
  field(27, "source_error", ring.source_error);
  field(28, "source_errors", ring.source_errors);
  field(29, "source_mended_times", ring.source_mended_times);
  field(30, "source_discarded", ring.source_discarded);
}

/// A consumer's stats do not cross the wire, so they have no tags.
void fields(auto& field, ConsumerStats& consumer) {
  field(0, "connected", consumer.connected);
  field(0, "delivered", consumer.delivered);
  field(0, "dropped", consumer.dropped);
  field(0, "copied", consumer.copied);
  field(0, "reconnects", consumer.reconnects);
  field(0, "held", consumer.held);
  field(0, "latency_ns", consumer.latency_ns);
  field(0, "source_state", consumer.source_state);
}

Fields all_fields(RingReport report);

/// The part that the released struct has.
ProducerStats released_part(const RingReport& report);

}  // namespace cudaring::ring
