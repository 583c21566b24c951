#include "gst/metadata/records.hpp"

namespace cudaring::gst {
namespace {

constexpr uint32_t magic = 0x53475243;  // "CRGS"
constexpr const char* cut_short = "its metadata or events are cut short";

}  // namespace

void add_record(std::vector<std::byte>& out, uint32_t tag, Bytes head, Bytes tail) {
  if (out.empty()) append_bytes(out, bytes_of(magic));
  append_record(out, tag, head, tail);
}

bool are_records(Bytes bytes) {
  return bytes.size() >= sizeof magic && Cursor(bytes, cut_short).take<uint32_t>() == magic;
}

std::vector<Record> read_records(Bytes bytes) {
  std::vector<Record> records;
  if (!are_records(bytes)) return records;
  for (Cursor cursor(bytes.subspan(sizeof magic), cut_short); !cursor.empty();) {
    records.push_back(cursor.take_record());
  }
  return records;
}

}  // namespace cudaring::gst
