#include "ring/messages.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/fail.hpp"

namespace cudaring::ring {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint32_t magic = 0x474e5243;  // "CRNG"

using Buffer = std::vector<std::byte>;
using CopyReason = std::pair<std::string, uint64_t>;

// The tags. One that has been released keeps its meaning for ever.

void fields(auto& /*field*/, Unknown& /*message*/) {}
void fields(auto& /*field*/, Goodbye& /*message*/) {}

void fields(auto& field, Hello& hello) {
  field(1, hello.oldest_version);
  field(2, hello.newest_version);
  field(3, hello.features);
  field(4, hello.role);
  field(5, hello.name);
  field(6, hello.terms.delivery);
  field(7, hello.terms.buffer_size);
  field(8, hello.terms.max_held);
}

void fields(auto& field, Welcome& welcome) {
  field(1, welcome.version);
  field(2, welcome.features);
  field(3, welcome.stream_id);
  field(4, welcome.first_sequence);
  field(5, welcome.max_slots);
  field(6, welcome.memory);
  field(7, welcome.sync_mode);
  field(8, welcome.gpu_uuid);
  field(9, welcome.gpu_name);
  field(10, welcome.gpu_instance_uuid);
  field(11, welcome.clocks.monotonic_ns);
  field(12, welcome.clocks.realtime_ns);
}

void fields(auto& field, Refusal& refusal) {
  field(1, refusal.code);
  field(2, refusal.reason);
}

void fields(auto& field, AddSlot& slot) {
  field(1, slot.id);
  field(2, slot.size);
  field(3, slot.event);
}

void fields(auto& field, RemoveSlot& slot) {
  field(1, slot.id);
}

void fields(auto& field, CopyReason& reason) {
  field(1, reason.first);
  field(2, reason.second);
}

void fields(auto& field, Report& report) {
  ring::fields(field, report.stats);
}

void fields(auto& field, Failure& failure) {
  field(1, failure.reason);
}

template <class T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

/// A field is a 32-bit tag, a 32-bit length and that many bytes. Numbers take 8, and a list repeats
/// its tag.
struct Writer {
  Buffer out;

  void put(uint32_t word) { put(std::as_bytes(std::span(&word, 1))); }
  void put(Bytes bytes) { std::ranges::copy(bytes, std::back_inserter(out)); }

  void write(uint32_t tag, Bytes bytes) {
    put(tag);
    put(static_cast<uint32_t>(bytes.size()));
    put(bytes);
  }
  void write_record(uint32_t tag, auto record) {
    Writer nested;
    fields(nested, record);
    write(tag, nested.out);
  }

  void operator()(uint32_t tag, std::string_view /*name*/, auto& member) { (*this)(tag, member); }
  void operator()(uint32_t tag, Number auto& value) {
    const auto wide = static_cast<uint64_t>(value);
    write(tag, std::as_bytes(std::span(&wide, 1)));
  }
  void operator()(uint32_t tag, std::string& text) { write(tag, std::as_bytes(std::span(text))); }
  void operator()(uint32_t tag, Buffer& bytes) { write(tag, bytes); }
  void operator()(uint32_t tag, std::vector<PeerReport>& peers) {
    for (const PeerReport& peer : peers) write_record(tag, peer);
  }
  void operator()(uint32_t tag, std::map<std::string, uint64_t>& reasons) {
    for (const auto& reason : reasons) write_record(tag, CopyReason(reason));
  }
};

Bytes take(Bytes& bytes, size_t count) {
  if (bytes.size() < count) violation("it sent a truncated message");
  const Bytes front = bytes.first(count);
  bytes = bytes.subspan(count);
  return front;
}

template <class Word>
Word take_word(Bytes& bytes) {
  Word word = 0;
  std::memcpy(&word, take(bytes, sizeof word).data(), sizeof word);
  return word;
}

template <class Record>
Record read_record(Bytes bytes);

/// Stores one field in the member that has its tag.
struct Reader {
  uint32_t tag;
  Bytes value;

  template <class T>
  void operator()(uint32_t member_tag, T& member) {
    if (member_tag == tag) read(member);
  }

  void operator()(uint32_t member_tag, std::string_view /*name*/, auto& member) {
    (*this)(member_tag, member);
  }

  template <Number T>
  void read(T& number) {
    const auto wide = take_word<uint64_t>(value);
    number = static_cast<T>(wide);
    if (static_cast<uint64_t>(number) != wide) violation("it sent a number out of range");
  }
  void read(std::string& text) const {
    text = printable({reinterpret_cast<const char*>(value.data()), value.size()});
  }
  void read(Buffer& bytes) const { bytes.assign(value.begin(), value.end()); }
  void read(std::vector<PeerReport>& peers) const {
    peers.push_back(read_record<PeerReport>(value));
  }
  void read(std::map<std::string, uint64_t>& reasons) const {
    reasons.insert(read_record<CopyReason>(value));
  }
};

template <class Record>
Record read_record(Bytes bytes) {
  Record record{};
  while (!bytes.empty()) {
    const auto tag = take_word<uint32_t>(bytes);
    const auto size = take_word<uint32_t>(bytes);
    Reader reader{tag, take(bytes, size)};
    fields(reader, record);
  }
  return record;
}

template <size_t Type = 1>
Message read_message(uint32_t type, Bytes body) {
  if constexpr (Type == std::variant_size_v<Message>) {
    return Unknown{};
  } else {
    if (type == Type) return read_record<std::variant_alternative_t<Type, Message>>(body);
    return read_message<Type + 1>(type, body);
  }
}

}  // namespace

std::vector<std::byte> encode(Message message) {
  Writer writer;
  writer.put(magic);
  writer.put(static_cast<uint32_t>(message.index()));
  std::visit([&](auto& record) { fields(writer, record); }, message);
  return std::move(writer.out);
}

Message decode(Bytes bytes) {
  if (take_word<uint32_t>(bytes) != magic) violation("it does not speak cudaring's protocol");
  const auto type = take_word<uint32_t>(bytes);
  return read_message(type, bytes);
}

}  // namespace cudaring::ring
