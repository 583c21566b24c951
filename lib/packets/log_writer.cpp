#include "packets/log_writer.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/probe.hpp"

namespace cudaring::packets {
namespace {

// A segment is freed as a whole, so the log takes up to one segment more than is in use. A segment
// is closed at a quarter of the bytes in use, which keeps the waste and the descriptor count small.
// It is allocated at a third, since the log may grow by the segment's own size meanwhile.
constexpr size_t least_segment_bytes = size_t{3} << 20;

size_t share_of(uint64_t kept_bytes, uint64_t parts) {
  return std::max<uint64_t>(least_segment_bytes, kept_bytes / parts);
}

constexpr size_t most_prepared_bytes = size_t{256} << 10;

}  // namespace

size_t LogWriter::Repeated::bytes_to_add(Bytes wanted) const {
  return as_text(wanted) == bytes ? 0 : wanted.size();
}

LogWriter::Written LogWriter::append(Bytes data, const FrameInfo& info,
                                     const Classifier::Verdict& verdict, int64_t publish_time_ns,
                                     uint64_t kept_bytes) {
  const Bytes caps = std::as_bytes(std::span(info.caps));
  const envelope::Parts metadata = envelope::split(info.metadata);
  const size_t own_bytes =
      sizeof(RecordHeader) + data.size() + metadata.size_on_wire() + record_alignment;
  const size_t needed = own_bytes + caps_.bytes_to_add(caps) +
                        stream_data_.bytes_to_add(info.stream_data) +
                        parameter_sets_.bytes_to_add(verdict.parameter_sets);
  Written written;
  if (!segment_ || used_ >= share_of(kept_bytes, 4) ||
      used_ + needed > segment_->memory.mapping.size()) {
    start_segment(own_bytes + caps.size() + info.stream_data.size() + verdict.parameter_sets.size(),
                  kept_bytes);
    written.new_segment = segment_;
  }

  const size_t start = std::exchange(used_, used_ + sizeof(RecordHeader));
  RecordHeader header{.kind = static_cast<uint32_t>(verdict.kind),
                      .sequence = ++sequence_,
                      .pts_ns = info.pts_ns,
                      .dts_ns = info.dts_ns,
                      .duration_ns = info.duration_ns,
                      .capture_time_ns = info.capture_time_ns,
                      .present_time_ns = info.present_time_ns,
                      .publish_time_ns = publish_time_ns,
                      .offset = info.offset,
                      .offset_end = info.offset_end,
                      .flags = info.flags,
                      .parameter_sets_at = verdict.parameter_sets_at,
                      .data = put(data),
                      .metadata = put(metadata),
                      .caps = put(caps, caps_),
                      .stream_data = put(info.stream_data, stream_data_),
                      .parameter_sets = put(verdict.parameter_sets, parameter_sets_),
                      .origin_stream_id = info.origin.stream_id,
                      .origin_sequence = info.origin.sequence};
  used_ = round_up(used_, record_alignment);
  header.size = static_cast<uint32_t>(used_ - start);
  std::memcpy(segment_->memory.mapping.data() + start, &header, sizeof header);
  written.bytes = last_record_bytes_ = header.size;
  last_data_ = header.data;
  return written;
}

std::shared_ptr<const std::byte> LogWriter::last_data() const {
  if (!segment_) return nullptr;
  std::shared_ptr<void> loan = segment_->loan.lock();
  if (!loan) segment_->loan = loan = std::make_shared<std::shared_ptr<Segment>>(segment_);
  return {std::move(loan), segment_->memory.mapping.data() + last_data_.offset};
}

void LogWriter::start_segment(size_t record_bytes, uint64_t kept_bytes) {
  std::shared_ptr<Segment> next = pool_.take(std::max(share_of(kept_bytes, 4), record_bytes),
                                             share_of(kept_bytes, 3) + record_bytes);
  if (segment_) {
    next->start = segment_->start + used_;
    // Zero what a previous use left after the last record, or readers would parse it as records.
    const size_t old_end = std::exchange(segment_->written_bytes, used_);
    if (old_end > used_ && !probe::removed("segment-end"))
      std::memset(segment_->memory.mapping.data() + used_, 0, old_end - used_);
  }
  segment_ = std::move(next);
  used_ = 0;
  caps_ = stream_data_ = parameter_sets_ = {};
}

Extent LogWriter::put(Bytes bytes) {
  const Extent extent{static_cast<uint32_t>(used_), static_cast<uint32_t>(bytes.size())};
  // With GCC 12, std::ranges::copy() would go byte by byte.
  if (!bytes.empty())
    std::memcpy(segment_->memory.mapping.data() + used_, bytes.data(), bytes.size());
  used_ += bytes.size();
  return extent;
}

Extent LogWriter::put(const envelope::Parts& metadata) {
  const Extent extent{static_cast<uint32_t>(used_), static_cast<uint32_t>(metadata.size_on_wire())};
  metadata.write_to(segment_->memory.mapping.data() + used_);
  used_ += extent.size;
  return extent;
}

Extent LogWriter::put(Bytes bytes, Repeated& last) {
  if (bytes.empty()) return {};
  if (as_text(bytes) != last.bytes) last = {std::string(as_text(bytes)), put(bytes)};
  return last.extent;
}

void LogWriter::prepare_next() {
  const os::Mapping& mapping = segment_->memory.mapping;
  size_t& prepared = segment_->prepared_bytes;
  if (prepared >= std::min(used_ + last_record_bytes_, mapping.size())) return;
  const size_t from = std::max(prepared, round_up(used_, os::page_size()));
  const size_t ahead =
      std::min(std::max(16 * last_record_bytes_, os::page_size()), most_prepared_bytes);
  prepared = std::min(round_up(used_ + ahead, os::page_size()), mapping.size());
  if (prepared > from) mapping.populate(from, prepared - from);
}

}  // namespace cudaring::packets
