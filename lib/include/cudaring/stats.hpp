#pragma once

#include <map>
#include <string>
#include <vector>

#include "cudaring/common.hpp"
#include "cudaring/fields.hpp"

namespace cudaring {

/// A consumer, as its producer sees it.
struct PeerStats {
  std::string name;
  Delivery delivery = Delivery::drop_oldest;
  uint64_t delivered = 0;
  uint64_t dropped = 0;
  uint32_t held = 0;  ///< Frames that it has taken and not released.
  uint32_t lag = 0;   ///< Frames queued for it.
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
  uint64_t dropped = 0;  ///< Frames that were not published, mostly for want of a slot.
  uint64_t copies = 0;
  std::map<std::string, uint64_t> copy_reasons;
  uint32_t slots = 0;
  uint64_t bytes = 0;    ///< Memory of those slots.
  int64_t paced_ns = 0;  ///< Time spent waiting for lossless consumers.
  std::vector<PeerStats> consumers;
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

/// Like query_stats(), but gives every statistic by name, including those that the structs lack.
/// docs/command.md lists them.
CUDARING_API Fields query_all_stats(const std::string& address,
                                    Timeout timeout = std::chrono::seconds(2));

/// The stats by name. The statistics that the struct has no member for are 0 or false.
CUDARING_API Fields to_fields(const ProducerStats& stats);
/// The stats by name.
CUDARING_API Fields to_fields(const ConsumerStats& stats);

}  // namespace cudaring
