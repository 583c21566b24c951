#include "link/messages.hpp"

#include "base/records.hpp"
#include "link/tables.hpp"

namespace cudaring::link {
namespace {

constexpr uint32_t magic = 0x474e5243;  // "CRNG"

using Buffer = std::vector<std::byte>;
using CopyReason = std::pair<std::string, uint64_t>;

// The tags. Those of a Refusal, and Hello's 1 and 2, are the same in every version.

void fields(auto& /*field*/, Unknown& /*message*/) {}
void fields(auto& /*field*/, Goodbye& /*message*/) {}

void fields(auto& field, Hello& hello) {
  // A version 1 producer reads these two as a range, and names both versions in its refusal.
  field(1, hello.version);
  field(2, hello.version);
  field(4, hello.role);
  field(5, hello.name);
  field(6, hello.terms.delivery);
  field(7, hello.terms.buffer_size);
  field(8, hello.terms.max_held);
  field(9, hello.rewind_ns);
  field(10, hello.wants_last_frame);
  field(11, hello.terms.least_interval_ns);
  field(12, hello.terms.keyframes_only);
  field(13, hello.start_ns);
  field(14, hello.clocks.monotonic_ns);
  field(15, hello.clocks.realtime_ns);
  field(16, hello.duration_ns);
  field(17, hello.wants_nearest_frame);
}

void fields(auto& field, Welcome& welcome) {
  field(3, welcome.stream_id);
  field(4, welcome.first_sequence);
  field(5, welcome.max_slots);
  field(6, welcome.memory);
  field(7, welcome.sync_mode);
  field(8, welcome.gpu_uuid);
  field(9, welcome.gpu_name);
  field(11, welcome.clocks.monotonic_ns);
  field(12, welcome.clocks.realtime_ns);
  field(13, welcome.position);
  field(14, welcome.now_ns);
  field(15, welcome.starts_with_last_frame);
  field(16, welcome.wants_heartbeat);
  field(17, welcome.oldest_ns);
}

void fields(auto& field, Refusal& refusal) {
  field(1, refusal.code);
  field(2, refusal.reason);
  field(3, refusal.cause);
}

void fields(auto& field, AddSlot& slot) {
  field(1, slot.id);
  field(2, slot.size);
  field(3, slot.event);
}

void fields(auto& field, RemoveSlot& slot) {
  field(1, slot.id);
}

void fields(auto& field, AddSegment& segment) {
  field(1, segment.start);
  field(2, segment.size);
}

void fields(auto& field, CopyReason& reason) {
  field(1, reason.first);
  field(2, reason.second);
}

void fields(auto& field, Report& report) {
  cudaring::fields(field, report.stats);
}

void fields(auto& field, Failure& failure) {
  field(1, failure.reason);
}

template <class T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

/// Writes each field as a record. A number takes 8 bytes, and a list repeats its tag.
struct FieldEncoder {
  Buffer out;

  void write_nested(uint32_t tag, auto record) {
    FieldEncoder nested;
    fields(nested, record);
    append_record(out, tag, nested.out);
  }

  void operator()(uint32_t tag, std::string_view /*name*/, auto& member) { (*this)(tag, member); }
  void operator()(uint32_t tag, Number auto& value) {
    const auto wide = static_cast<uint64_t>(value);
    append_record(out, tag, bytes_of(wide));
  }
  void operator()(uint32_t tag, std::string& text) { append_record(out, tag, bytes_of(text)); }
  void operator()(uint32_t tag, Buffer& bytes) { append_record(out, tag, bytes); }
  void operator()(uint32_t tag, std::vector<PeerStats>& peers) {
    for (const PeerStats& peer : peers) write_nested(tag, peer);
  }
  void operator()(uint32_t tag, std::map<std::string, uint64_t>& reasons) {
    for (const auto& reason : reasons) write_nested(tag, CopyReason(reason));
  }
};

template <class Struct>
Struct read_struct(Cursor bytes);

/// Stores one field in the member that has its tag.
struct FieldDecoder {
  uint32_t tag;
  Cursor value;

  template <class T>
  void operator()(uint32_t member_tag, T& member) {
    if (member_tag == tag) read(member);
  }

  void operator()(uint32_t member_tag, std::string_view /*name*/, auto& member) {
    (*this)(member_tag, member);
  }

  template <Number T>
  void read(T& number) {
    const auto wide = value.take<uint64_t>();
    number = static_cast<T>(wide);
    if (static_cast<uint64_t>(number) != wide) violation("it sent a number out of range");
  }
  void read(std::string& text) { text = printable(as_text(value.rest())); }
  void read(Buffer& bytes) {
    bytes.clear();
    append_bytes(bytes, value.rest());
  }
  void read(std::vector<PeerStats>& peers) const { peers.push_back(read_struct<PeerStats>(value)); }
  void read(std::map<std::string, uint64_t>& reasons) const {
    reasons.insert(read_struct<CopyReason>(value));
  }
};

template <class Struct>
Struct read_struct(Cursor bytes) {
  Struct record{};
  while (!bytes.empty()) {
    const auto [tag, body] = bytes.take_record();
    FieldDecoder reader{tag, body};
    fields(reader, record);
  }
  return record;
}

template <size_t Type = 1>
Message read_message(uint32_t type, Cursor body) {
  if constexpr (Type == std::variant_size_v<Message>) {
    return Unknown{};
  } else {
    if (type == Type) return read_struct<std::variant_alternative_t<Type, Message>>(body);
    return read_message<Type + 1>(type, body);
  }
}

}  // namespace

int64_t Hello::local_start_ns(int64_t present_ns) const {
  const auto bounded = [](int64_t ns) { return std::clamp<int64_t>(ns, 0, int64_t{1} << 61); };
  if (start_ns == no_time) return present_ns - bounded(rewind_ns);
  // A Hello is read within seconds, so a clock that is further off is in another time namespace.
  constexpr int64_t longest_wait_ns = 10'000'000'000;
  const Clocks now = Clocks::now();
  const Clocks theirs{bounded(clocks.monotonic_ns), bounded(clocks.realtime_ns)};
  return bounded(start_ns) + clock_offset_ns({now.monotonic_ns - longest_wait_ns}, theirs, now);
}

void check_window(Timeout rewind, int64_t start_ns, Timeout duration) {
  if (rewind < Timeout(0) || duration < Timeout(0))
    fail(ErrorCode::invalid_argument, "rewind and duration cannot be negative");
  if (start_ns < no_time) fail(ErrorCode::invalid_argument, "start-ns cannot be negative");
  if (start_ns != no_time && rewind > Timeout(0))
    fail(ErrorCode::invalid_argument, "rewind and start-ns both say where to start. Give only one");
}

std::vector<std::byte> encode(Message message) {
  FieldEncoder writer;
  append_bytes(writer.out, bytes_of(magic));
  append_bytes(writer.out, bytes_of(static_cast<uint32_t>(message.index())));
  std::visit([&](auto& record) { fields(writer, record); }, message);
  return std::move(writer.out);
}

Message decode(Bytes bytes) {
  Cursor cursor(bytes, "it sent a truncated message");
  if (cursor.take<uint32_t>() != magic) violation("it does not speak cudaring's protocol");
  const auto type = cursor.take<uint32_t>();
  return read_message(type, cursor);
}

}  // namespace cudaring::link
