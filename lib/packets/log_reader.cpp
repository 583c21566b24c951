#include "packets/log_reader.hpp"

#include <algorithm>

#include "base/envelope.hpp"
#include "cudaring/packets.hpp"
#include "packets/rising_times.hpp"

namespace cudaring::packets {
namespace {

Bytes bytes_in(const os::Mapping& segment, Extent extent, size_t limit, std::string_view what) {
  if (extent.size > limit) violation("it describes {} bytes of {}", extent.size, what);
  if (uint64_t{extent.offset} + extent.size > segment.size()) {
    violation("it describes {} outside its segment", what);
  }
  return {segment.data() + extent.offset, extent.size};
}

}  // namespace

LogReader::LogReader(int64_t clock_offset_ns)
    : clock_offset_ns_(std::clamp(clock_offset_ns, -horizon_ns, horizon_ns)) {}

void LogReader::add(Position start, uint64_t size, const os::Fd& fd) {
  if (!segments_.empty() && start <= segments_.back().start) violation("it sent an old segment");
  if (segments_.size() == max_segments) violation("it sent too many segments");
  if (size < sizeof(RecordHeader) || size > max_segment_bytes) {
    violation("it sent a segment of {} bytes", size);
  }
  segments_.push_back({start, std::make_shared<const os::Mapping>(fd, size, os::Access::read)});
}

void LogReader::drop_before(Position position) {
  while (segments_.size() > 1 && segments_[1].start <= position) segments_.pop_front();
}

int64_t LogReader::local_time(int64_t producer_ns) const {
  return within_horizon(within_horizon(producer_ns) + clock_offset_ns_);
}

std::optional<LogRecord> LogReader::read(Position position) {
  drop_before(position);
  if (segments_.empty() || position < segments_.front().start) return std::nullopt;
  const Segment& segment = segments_.front();
  const os::Mapping& memory = *segment.mapping;
  const uint64_t offset = position - segment.start;
  if (offset > memory.size() - sizeof(RecordHeader)) return std::nullopt;
  const auto header = link::read_once<RecordHeader>(memory.data() + offset);
  if (header.size == 0) return std::nullopt;

  if (header.size < sizeof header || header.size > memory.size() - offset ||
      header.parameter_sets_at > header.data.size) {
    violation("it describes an impossible packet");
  }
  const Bytes metadata = bytes_in(memory, header.metadata, envelope::max_bytes, "metadata");
  LogRecord record{
      .size = header.size,
      // Treat an unknown kind as a delta, so that no consumer starts there.
      .kind = header.kind > uint32_t(Kind::header) ? Kind::delta : static_cast<Kind>(header.kind),
      .sequence = header.sequence,
      .publish_time_ns = local_time(header.publish_time_ns),
      .data = bytes_in(memory, header.data, limits::packet_bytes, "a packet"),
      .parameter_sets =
          bytes_in(memory, header.parameter_sets, limits::packet_bytes, "parameter sets"),
      .parameter_sets_at = header.parameter_sets_at,
      .segment = segment.mapping,
      .format = format_of(segment, header),
      .metadata = {metadata.begin(), metadata.end()}};
  record.info = {.pts_ns = within_horizon_or_none(header.pts_ns),
                 .dts_ns = within_horizon_or_none(header.dts_ns),
                 .duration_ns = within_horizon_or_none(header.duration_ns),
                 .capture_time_ns = local_time(header.capture_time_ns),
                 .present_time_ns = local_time(header.present_time_ns),
                 .offset = header.offset,
                 .offset_end = header.offset_end,
                 .flags = header.flags,
                 .caps = record.format->caps,
                 .metadata = envelope::from_wire(record.metadata),
                 .stream_data = record.format->stream_data,
                 .origin = {header.origin_stream_id, header.origin_sequence}};
  return record;
}

const std::shared_ptr<const PacketFormat>& LogReader::format_of(const Segment& segment,
                                                                const RecordHeader& header) {
  const std::tuple source(segment.start, header.caps, header.stream_data);
  if (!format_ || source != format_source_) {
    const Bytes caps = bytes_in(*segment.mapping, header.caps, limits::caps_bytes, "caps");
    const Bytes data =
        bytes_in(*segment.mapping, header.stream_data, limits::stream_data_bytes, "stream data");
    format_ = std::make_shared<const PacketFormat>(
        PacketFormat{std::string(as_text(caps)), {data.begin(), data.end()}});
    format_source_ = source;
  }
  return format_;
}

}  // namespace cudaring::packets
