#include "gst/metadata/records.hpp"

#include <algorithm>

namespace cudaring::gst {
namespace {

constexpr uint32_t magic = 0x53475243;  // "CRGS"

}  // namespace

void append_record(std::vector<std::byte>& out, uint32_t tag, Bytes head, Bytes tail) {
  const auto append = [&](Bytes bytes) { std::ranges::copy(bytes, std::back_inserter(out)); };
  if (out.empty()) append(bytes_of(magic));
  append(bytes_of(tag));
  append(bytes_of(static_cast<uint32_t>(head.size() + tail.size())));
  append(head);
  append(tail);
}

Bytes Cursor::take(size_t count) {
  if (count > bytes_.size()) corrupt("its metadata or events are cut short");
  const Bytes front = bytes_.first(count);
  bytes_ = bytes_.subspan(count);
  return front;
}

bool are_records(Bytes bytes) {
  return bytes.size() >= sizeof magic && Cursor(bytes).take<uint32_t>() == magic;
}

std::vector<Record> read_records(Bytes bytes) {
  std::vector<Record> records;
  if (!are_records(bytes)) return records;
  for (Cursor cursor(bytes.subspan(sizeof magic)); !cursor.empty();) {
    const auto tag = cursor.take<uint32_t>();
    const auto size = cursor.take<uint32_t>();
    records.push_back({tag, Cursor(cursor.take(size))});
  }
  return records;
}

}  // namespace cudaring::gst
