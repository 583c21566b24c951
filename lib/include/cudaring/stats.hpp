#pragma once

#include <map>
#include <string>
#include <vector>

#include "cudaring/common.hpp"
#include "cudaring/fields.hpp"

namespace cudaring {

/// The numbers are part of the wire protocol.
enum class RingKind : uint8_t { frames = 0, packets = 1 };

/// The least that serves a ring's consumers. The numbers are part of the wire protocol.
enum class Demand : uint8_t { nothing = 0, keyframes = 1, all = 2 };

/// A consumer, as its producer sees it.
struct PeerStats {
  std::string name;
  Delivery delivery = Delivery::drop_oldest;
  uint64_t delivered = 0;
  uint64_t dropped = 0;
  uint32_t held = 0;  ///< Frames that it has taken and not released.
  uint32_t lag = 0;   ///< Frames queued for it.
  uint32_t max_held = 0;
  uint32_t queue_length = 0;
  bool leaving = false;  ///< It takes no more frames, and reserves only the slots that it holds.
  uint64_t id = 0;       ///< Counts this producer's consumers from 1, so names need not differ.
  int64_t idle_ns = no_time;  ///< Since it last took a frame, or else since it joined.
  uint64_t skipped = 0;       ///< The part of `dropped` that its options left out on purpose.
  bool frozen = false;  ///< Its process has stopped running. Only an on-demand producer knows.
};

struct ProducerStats {
  uint64_t stream_id = 0;
  Memory memory = Memory::host;
  SyncMode sync_mode = SyncMode::timeline;
  std::string format;  ///< Of the last frame, as are the width and the height.
  uint32_t width = 0;
  uint32_t height = 0;
  uint64_t frames = 0;
  int64_t last_frame_age_ns = no_time;
  uint64_t dropped = 0;  ///< Frames that were not published, mostly because no slot was free.
  uint64_t copies = 0;
  std::map<std::string, uint64_t> copy_reasons;
  uint32_t slots = 0;
  uint64_t bytes = 0;    ///< Memory of those slots.
  int64_t paced_ns = 0;  ///< Time spent waiting for lossless consumers.
  std::vector<PeerStats> consumers;
  uint32_t max_slots = 0;
  uint32_t reserved_slots = 0;  ///< Slots reserved for the consumers and the writer.
  uint64_t ring_bytes = 0;      ///< Host memory for frame descriptions and the consumers' pages.
  RingKind kind = RingKind::frames;

  // Of a ring of packets.
  int64_t history_ns = 0;      ///< From the oldest keyframe to the newest packet.
  uint64_t history_bytes = 0;  ///< Of those packets, with their descriptions.
  uint64_t max_bytes = 0;
  uint64_t keyframes = 0;  ///< In the history.
  uint64_t overflows = 0;  ///< How often `max_bytes` has cut the history short.
  uint32_t segments = 0;

  // From Producer::report_source().
  std::string source_state;
  std::string source_error;  ///< The last error. It stays when the source recovers.
  uint64_t source_errors = 0;

  // From Producer::count_source_faults().
  uint64_t source_mended_times = 0;  ///< Timestamps that were wrong or missing.
  uint64_t source_discarded = 0;     ///< Pictures that were incomplete, or could not be decoded.

  // See ProducerOptions::on_demand.
  Demand demand = Demand::all;
  uint64_t undemanded = 0;  ///< The part of `frames` that came while the demand was not for all.
};

struct ConsumerStats {
  bool connected = false;
  uint64_t delivered = 0;
  uint64_t dropped = 0;
  uint64_t copied = 0;
  uint64_t reconnects = 0;
  uint32_t held = 0;
  int64_t latency_ns = no_time;  ///< From publication to delivery, of the last frame.
  std::string source_state;      ///< What its producer last gave to report_source().
};

/// Asks a producer for its stats, without becoming its consumer. It tries to connect only once.
/// @param address The producer's socket.
/// @param timeout How long to wait for the answer.
/// @throws Error ErrorCode::no_producer if nothing listens there, or no answer comes in time.
/// @throws Error ErrorCode::address if `address` names a folder, or this user may not connect.
/// @throws Error ErrorCode::invalid_argument or ErrorCode::limit if `address` is empty or too long.
/// @throws Error ErrorCode::incompatible or ErrorCode::protocol if what listens there speaks
///     another protocol, or answers with garbage.
/// @throws Error ErrorCode::refused if the producer turns the query away.
CUDARING_API ProducerStats query_stats(const std::string& address,
                                       Timeout timeout = std::chrono::seconds(2));

/// query_stats() as named fields.
CUDARING_API Fields query_all_stats(const std::string& address,
                                    Timeout timeout = std::chrono::seconds(2));

// The stats as named fields.
CUDARING_API Fields to_fields(const PeerStats& stats);
CUDARING_API Fields to_fields(const ProducerStats& stats);
CUDARING_API Fields to_fields(const ConsumerStats& stats);

}  // namespace cudaring
