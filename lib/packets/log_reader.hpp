#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cudaring/frame.hpp"
#include "os/shared_memory.hpp"
#include "packets/shared.hpp"

namespace cudaring::packets {

/// The part of a packet's description that seldom changes.
struct PacketFormat {
  std::string caps;
  std::vector<std::byte> stream_data;
};

/// A record, checked. All but the data and the parameter sets is a copy, which the producer cannot
/// change. The views point into the other members, and stay valid when this is moved.
struct LogRecord {
  size_t size = 0;
  Kind kind = Kind::delta;
  uint64_t sequence = 0;
  int64_t publish_time_ns = 0;
  FrameInfo info;  ///< Its times are clamped to `horizon_ns`.
  Bytes data;
  Bytes parameter_sets;
  size_t parameter_sets_at = 0;

  std::shared_ptr<const os::Mapping> segment;
  std::shared_ptr<const PacketFormat> format;
  std::vector<std::byte> metadata;
};

/// Reads records from the segments that a consumer has been sent. It reads each value once and
/// validates it. An invalid value is a protocol violation. Not thread-safe.
class LogReader {
 public:
  /// `clock_offset_ns` is how far this process's CLOCK_MONOTONIC is ahead of the producer's.
  explicit LogReader(int64_t clock_offset_ns = 0);

  void add(Position start, uint64_t size, const os::Fd& fd);

  /// Drops the segments that end before `position`.
  void drop_before(Position position);
  void clear() { segments_.clear(); }

  /// Gives nothing while the record's segment has not come.
  [[nodiscard]] std::optional<LogRecord> read(Position position);

  /// Converts a time from the producer's clock to this process's.
  [[nodiscard]] int64_t local_time(int64_t producer_ns) const;

 private:
  struct Segment {
    Position start;
    std::shared_ptr<const os::Mapping> mapping;
  };

  const std::shared_ptr<const PacketFormat>& format_of(const Segment& segment,
                                                       const RecordHeader& header);

  const int64_t clock_offset_ns_;
  std::deque<Segment> segments_;  // By rising start.

  // The last format, and where it was read from.
  std::shared_ptr<const PacketFormat> format_;
  std::tuple<Position, Extent, Extent> format_source_;
};

}  // namespace cudaring::packets
