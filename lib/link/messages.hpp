// What goes over the socket. A message is "CRNG", its type, and tagged fields. A reader skips the
// types and tags that it does not know, and a missing field keeps its default.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "base/clocks.hpp"
#include "cudaring/error.hpp"
#include "cudaring/stats.hpp"
#include "link/shared.hpp"

namespace cudaring::link {

/// Both ends of a connection have to speak the same version.
inline constexpr uint32_t protocol_version = 2;

inline constexpr size_t max_message_bytes = 4096;
inline constexpr size_t max_reason_bytes = 3000;  ///< A longer reason is cut, so that it fits.
inline constexpr size_t max_report_bytes = size_t{128} << 10;

/// A producer refuses a consumer of the other kind of ring.
enum class Role : uint8_t { consumer = 0, observer = 1, packet_consumer = 2 };

/// The first message, from whoever connects.
struct Hello {
  uint32_t version = 0;
  Role role = Role::consumer;
  std::string name;
  Terms terms;
  int64_t rewind_ns = 0;
  bool wants_last_frame = false;
  int64_t start_ns = no_time;  ///< On the consumer's clock.
  Clocks clocks;

  // Only for a replay of frames.
  int64_t duration_ns = 0;
  bool wants_nearest_frame = false;

  [[nodiscard]] bool asks_for_replay() const {
    return role == Role::consumer && (rewind_ns != 0 || start_ns != no_time || duration_ns != 0);
  }

  /// For the producer: the time that `start_ns` or else `rewind_ns` selects, on its own clock.
  /// @param present_ns The time that `rewind_ns` counts back from.
  [[nodiscard]] int64_t local_start_ns(int64_t present_ns) const;
};

/// Throws ErrorCode::invalid_argument unless these options of a consumer make sense together.
void check_window(Timeout rewind, int64_t start_ns, Timeout duration);

/// Admits a consumer. It comes with three descriptors: the ring, the page and the doorbell.
struct Welcome {
  uint64_t stream_id = 0;
  uint64_t first_sequence = 0;
  uint32_t max_slots = 0;
  Memory memory = Memory::host;
  SyncMode sync_mode = SyncMode::timeline;
  std::string gpu_uuid;  ///< Under MIG, the UUID of the GPU instance.
  std::string gpu_name;
  Clocks clocks;
  /// Frame `first_sequence` predates the connection. It is offered even if the stream has ended.
  bool starts_with_last_frame = false;

  // Of a ring of packets.
  uint64_t position = 0;     ///< Where in the log packet `first_sequence` starts.
  int64_t now_ns = no_time;  ///< The stream's present time, unless it has no packet yet.

  bool wants_heartbeat = false;  ///< See PageHeader::heartbeat.
  int64_t oldest_ns =
      no_time;  ///< Of a ring of packets: its oldest keyframe's time, if it has one.
};

/// Refuses a new peer, or evicts a connected consumer.
struct Refusal {
  ErrorCode code = ErrorCode::refused;
  std::string reason;
  ErrorCause cause = ErrorCause::unspecified;
};

/// Comes with a slot's descriptor, before the first offer of a frame in that slot.
struct AddSlot {
  uint64_t id = 0;  ///< Never used twice by a producer.
  uint64_t size = 0;
  std::vector<std::byte> event;  ///< The CUDA IPC event's handle, in SyncMode::event.
};

/// The slot is freed, and the consumer should unmap it.
struct RemoveSlot {
  uint64_t id = 0;
};

/// The consumer takes no more frames. It hangs up once it has released those that it holds.
struct Goodbye {};

/// The answer to an observer.
struct Report {
  ProducerStats stats;
};

/// Why the producer is about to hang up. Unlike after a Refusal, its finished frames are good.
struct Failure {
  std::string reason;
};

/// Comes with the descriptor of a segment of a ring of packets.
struct AddSegment {
  uint64_t start = 0;  ///< The position in the log of its first byte.
  uint64_t size = 0;
};

/// A message of a type that is not listed here.
struct Unknown {};

/// A message's type on the wire is its index here, so new ones go at the end.
using Message = std::variant<Unknown, Hello, Welcome, Refusal, AddSlot, RemoveSlot, Goodbye, Report,
                             Failure, AddSegment>;

std::vector<std::byte> encode(Message message);

/// Malformed bytes are a violation. All text in the result is safe to print.
Message decode(Bytes bytes);

}  // namespace cudaring::link
