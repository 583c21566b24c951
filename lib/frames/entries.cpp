#include "frames/entries.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/envelope.hpp"

namespace cudaring::frames {
namespace {

// The ring: the header, the final stream data, then the entries.
constexpr size_t final_stream_data_at = 4096;
constexpr size_t entries_at = final_stream_data_at + limits::stream_data_bytes;

// An entry: the FrameDescriptor, then the FormatDescriptor, origin, verdict, Batchers' marks,
// stream time, whether it is a delta frame, caps, stream data and metadata.
constexpr size_t format_at = sizeof(FrameDescriptor);
constexpr size_t origin_at = format_at + sizeof(FormatDescriptor);
constexpr size_t verdict_at = origin_at + sizeof(Origin);
constexpr size_t batched_by_at = verdict_at + sizeof(uint64_t);
constexpr size_t stream_time_at = batched_by_at + sizeof(uint64_t);
constexpr size_t is_delta_at = stream_time_at + sizeof(int64_t);
constexpr size_t caps_at = 4096;
constexpr size_t stream_data_at = caps_at + limits::caps_bytes;
constexpr size_t metadata_at = stream_data_at + limits::stream_data_bytes;
constexpr size_t entry_size = round_up(metadata_at + envelope::max_bytes, 4096);

size_t entry_at(uint32_t entry) {
  return entries_at + (entry * entry_size);
}

int64_t time_or(int64_t time_ns, int64_t fallback) {
  return time_ns < 0 ? fallback : time_ns;
}

StreamFormat next_format(const StreamFormat& last, const Layout& layout, const FrameInfo& info) {
  return {last.generation + 1,
          layout,
          std::string(info.caps),
          {info.stream_data.begin(), info.stream_data.end()}};
}

void write_format(const StreamFormat& format, std::byte* entry) {
  const Layout& layout = format.layout;
  FormatDescriptor descriptor{.caps_bytes = static_cast<uint32_t>(format.caps.size()),
                              .stream_data_bytes = static_cast<uint32_t>(format.stream_data.size()),
                              .width = layout.width,
                              .height = layout.height,
                              .size = layout.size,
                              .plane_count = layout.planes.size()};
  layout.format.copy(descriptor.format, limits::format_bytes);
  std::ranges::transform(layout.planes, descriptor.planes, [](const Plane& plane) {
    return FormatDescriptor::Plane{plane.offset, plane.stride, plane.row_bytes, plane.rows};
  });
  std::memcpy(entry + format_at, &descriptor, sizeof descriptor);
  std::ranges::copy(std::as_bytes(std::span(format.caps)), entry + caps_at);
  std::ranges::copy(format.stream_data, entry + stream_data_at);
}

std::vector<std::byte> read_bytes(const os::SparseReader& ring, size_t offset, size_t size,
                                  size_t limit, std::string_view what) {
  if (size > limit) violation("it describes {} bytes of {}", size, what);
  return ring.read(offset, size);
}

Layout read_layout(const FormatDescriptor& descriptor) {
  if (descriptor.plane_count > limits::planes) {
    violation("it describes {} planes", descriptor.plane_count);
  }
  Layout layout{.format = {descriptor.format, strnlen(descriptor.format, limits::format_bytes)},
                .width = descriptor.width,
                .height = descriptor.height,
                .size = descriptor.size};
  for (const auto& plane : std::span(descriptor.planes, descriptor.plane_count)) {
    layout.planes.push_back({plane.offset, plane.stride, plane.row_bytes, plane.rows});
  }
  try {
    validate(layout);
  } catch (const Error& error) {
    violation("it describes an impossible frame ({})", error.what());
  }
  return layout;
}

StreamFormat read_format(uint64_t generation, const FormatDescriptor& descriptor,
                         const os::SparseReader& ring, size_t entry) {
  StreamFormat format{.generation = generation, .layout = read_layout(descriptor)};
  const auto caps =
      read_bytes(ring, entry + caps_at, descriptor.caps_bytes, limits::caps_bytes, "caps");
  if (caps.empty()) {
    format.caps = fmt::format(
        "video/x-raw, format=(string){}, width=(int){}, height=(int){}, framerate=(fraction)0/1",
        format.layout.format, format.layout.width, format.layout.height);
  } else {
    format.caps = as_text(caps);
    (void)tensor_in(format.layout, format.caps);
  }
  format.stream_data = read_bytes(ring, entry + stream_data_at, descriptor.stream_data_bytes,
                                  limits::stream_data_bytes, "stream data");
  return format;
}

}  // namespace

size_t ring_size(uint32_t entry_count) {
  return entry_at(entry_count);
}

void check_limits(const FrameInfo& info) {
  check_limit("the size of the caps", info.caps.size(), limits::caps_bytes, "bytes");
  const auto [application, records] = envelope::split(info.metadata);
  check_limit("the size of the frame's metadata", application.size() + records.size(),
              limits::metadata_bytes, "bytes");
  check_limit("the size of the stream data", info.stream_data.size(), limits::stream_data_bytes,
              "bytes");
}

EntryWriter::EntryWriter(std::byte* ring, uint32_t entry_count)
    : ring_(ring), generations_(entry_count) {}

void EntryWriter::write(uint32_t entry, uint64_t sequence, uint64_t slot_id, const Layout& layout,
                        const FrameInfo& info, int64_t publish_time_ns) {
  if (std::exchange(ended_, false)) reinterpret_cast<link::RingHeader*>(ring_)->ended.store(0);

  if (layout != format_.layout || info.caps != format_.caps ||
      as_text(info.stream_data) != as_text(format_.stream_data)) {
    format_ = next_format(format_, layout, info);
  }
  std::byte* const data = ring_ + entry_at(entry);
  if (std::exchange(generations_[entry], format_.generation) != format_.generation) {
    write_format(format_, data);
  }
  const envelope::Parts metadata = envelope::split(info.metadata);
  metadata.write_to(data + metadata_at);

  const FrameDescriptor descriptor{
      .sequence = sequence,
      .slot_id = slot_id,
      .pts_ns = info.pts_ns,
      .dts_ns = info.dts_ns,
      .duration_ns = info.duration_ns,
      .capture_time_ns = time_or(info.capture_time_ns, publish_time_ns),
      .present_time_ns = time_or(info.present_time_ns, publish_time_ns),
      .publish_time_ns = publish_time_ns,
      .offset = info.offset,
      .offset_end = info.offset_end,
      .flags = info.flags,
      .metadata_bytes = static_cast<uint32_t>(metadata.size_on_wire()),
      .generation = format_.generation,
  };
  std::memcpy(data, &descriptor, sizeof descriptor);
  std::memcpy(data + origin_at, &info.origin, sizeof info.origin);
  std::memcpy(data + batched_by_at, &info.batched_by, sizeof info.batched_by);
  std::memcpy(data + stream_time_at, &info.stream_time_ns, sizeof info.stream_time_ns);
  data[is_delta_at] = std::byte{!info.keyframe};
}

std::atomic<uint64_t>* EntryWriter::verdict_of(uint32_t entry) const {
  return reinterpret_cast<std::atomic<uint64_t>*>(ring_ + entry_at(entry) + verdict_at);
}

void EntryWriter::mark_ended(Bytes final_stream_data) {
  if (std::exchange(ended_, true)) return;
  auto* const header = reinterpret_cast<link::RingHeader*>(ring_);
  std::ranges::copy(final_stream_data, ring_ + final_stream_data_at);
  header->final_stream_data_bytes.store(static_cast<uint32_t>(final_stream_data.size()));
  header->ended.store(1);  // Read by EntryReader::ended().
}

void Entry::change_layout(const Layout& layout) {
  format = std::make_shared<const StreamFormat>(
      StreamFormat{format->generation, layout, format->caps, format->stream_data});
  info.caps = format->caps;
  info.stream_data = format->stream_data;
}

EntryReader::EntryReader(os::Fd ring, uint32_t entry_count, int64_t clock_offset_ns)
    : ring_(std::move(ring), ring_size(entry_count)),
      header_(*reinterpret_cast<const link::RingHeader*>(ring_.map(0))),
      descriptors_(entry_count),
      clock_offset_ns_(clock_offset_ns) {}

void EntryReader::map_descriptors(uint32_t entry) {
  descriptors_[entry] = ring_.map(entry_at(entry));
}

int64_t EntryReader::local_time(int64_t producer_ns) const {
  const __int128_t local_ns = __int128_t{producer_ns} + clock_offset_ns_;
  return static_cast<int64_t>(std::clamp<__int128_t>(local_ns, 0, INT64_MAX));
}

Entry EntryReader::read(const Cell& cell) {
  if (cell.entry >= descriptors_.size()) violation("it offered an entry outside the ring");
  if (!descriptors_[cell.entry]) map_descriptors(cell.entry);
  const std::byte* const data = descriptors_[cell.entry];
  const size_t start = entry_at(cell.entry);
  const auto descriptor = link::read_once<FrameDescriptor>(data);
  if (descriptor.sequence != cell.sequence) violation("it offered an entry of another frame");

  if (!format_ || format_->generation != descriptor.generation) {
    format_ = std::make_shared<const StreamFormat>(read_format(
        descriptor.generation, link::read_once<FormatDescriptor>(data + format_at), ring_, start));
  }
  Entry entry{
      .sequence = descriptor.sequence,
      .slot_id = descriptor.slot_id,
      .publish_time_ns = local_time(descriptor.publish_time_ns),
      .info = {.pts_ns = time_or(descriptor.pts_ns, no_time),
               .dts_ns = time_or(descriptor.dts_ns, no_time),
               .duration_ns = time_or(descriptor.duration_ns, no_time),
               .capture_time_ns = local_time(descriptor.capture_time_ns),
               .present_time_ns = local_time(descriptor.present_time_ns),
               .offset = descriptor.offset,
               .offset_end = descriptor.offset_end,
               .flags = descriptor.flags,
               .caps = format_->caps,
               .stream_data = format_->stream_data,
               .keyframe = link::read_once<uint8_t>(data + is_delta_at) == 0,
               .origin = link::read_once<Origin>(data + origin_at),
               .batched_by = link::read_once<uint64_t>(data + batched_by_at),
               .stream_time_ns = time_or(link::read_once<int64_t>(data + stream_time_at), no_time)},
      .format = format_};
  const auto* const verdict = reinterpret_cast<const std::atomic<uint64_t>*>(data + verdict_at);
  if (verdict_in(*verdict, entry.sequence) != Verdict::none) entry.verdict = verdict;
  if (descriptor.metadata_bytes != 0) {
    entry.metadata = std::make_shared<const std::vector<std::byte>>(read_bytes(
        ring_, start + metadata_at, descriptor.metadata_bytes, envelope::max_bytes, "metadata"));
    entry.info.metadata = envelope::from_wire(*entry.metadata);
  }
  if (link::read_once<FrameDescriptor>(data).sequence != cell.sequence)
    violation("it rewrote an entry that was being read");
  return entry;
}

bool EntryReader::ended() const {
  return header_.ended.load() != 0;
}

std::vector<std::byte> EntryReader::final_stream_data() const {
  const uint32_t size = header_.final_stream_data_bytes.load();
  return read_bytes(ring_, final_stream_data_at, size, limits::stream_data_bytes, "stream data");
}

}  // namespace cudaring::frames
