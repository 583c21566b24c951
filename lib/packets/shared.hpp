// What the two ends of a ring of packets have in shared memory. docs/internals/protocol.md is the
// full account.
//
// The packets are records in an endless log, which is cut into segments. A segment is a memfd that
// only the producer can write, and that it does not write again while any consumer has it. So a
// packet stays whole for as long as anybody maps it, and nobody has to release it.
#pragma once

#include "link/shared.hpp"

namespace cudaring::packets {

/// A place in the log: the number of bytes before it.
using Position = uint64_t;

/// The start of the ring's own memfd. The producer stores `end`, `resume` and `reach` in that
/// order, and none of them ever goes back.
struct LogHeader {
  link::RingHeader ring;
  std::atomic<Position> end;            ///< Just past the newest record.
  std::atomic<uint64_t> last_sequence;  ///< Of that record.
  std::atomic<Position> resume;         ///< The oldest keyframe, or `end` if there is none.
  std::atomic<Position> reach;          ///< A lossy consumer that is behind this jumps to `resume`.
};

inline constexpr size_t final_stream_data_at = 4096;
inline constexpr size_t ring_bytes = final_stream_data_at + limits::stream_data_bytes;

/// A consumer's page, on which it reports its read position.
struct PacketPage {
  link::PageHeader header;
  std::atomic<Position> position;   ///< Of the next record that it will read.
  std::atomic<uint64_t> sequence;   ///< Of the last one that it has read.
  std::atomic<uint64_t> delivered;  ///< Packets delivered to the application.
  std::atomic<uint64_t> dropped;    ///< Packets missed or skipped.
};

enum class Kind : uint8_t {
  delta = 0,
  keyframe = 1,  ///< A consumer can start here.
  header = 2,    ///< Needs no earlier packet, but a consumer cannot start here.
};

/// Bytes in the same segment as the record that names them.
struct Extent {
  uint32_t offset = 0;
  uint32_t size = 0;
  bool operator==(const Extent&) const = default;
};

/// Starts each record. If it is all zeros, the log continues in the next segment.
struct RecordHeader {
  uint32_t size;  ///< Of the record, up to the next one.
  uint32_t kind;
  uint64_t sequence;
  int64_t pts_ns, dts_ns, duration_ns;
  int64_t capture_time_ns, present_time_ns, publish_time_ns;
  uint64_t offset, offset_end;
  uint32_t flags;
  uint32_t parameter_sets_at;  ///< Where in the data to insert the parameter sets, if needed.
  Extent data, metadata;
  /// These seldom change, so the records of a segment share them.
  Extent caps, stream_data, parameter_sets;
  uint64_t origin_stream_id, origin_sequence;
};
static_assert(sizeof(RecordHeader) == 144);

inline constexpr size_t record_alignment = 16;

// A well-behaved producer stays far below these limits.
inline constexpr size_t max_segments = 64;
inline constexpr size_t max_segment_bytes = size_t{1} << 30;

/// About seventy years. Times are clamped to this, so that a sum of three cannot overflow.
inline constexpr int64_t horizon_ns = int64_t{1} << 61;

}  // namespace cudaring::packets
