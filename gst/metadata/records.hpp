// The format of what the elements put in a frame's metadata and stream data: "CRGS", then records.
// A record is a 32-bit tag, a 32-bit length and that many bytes. Unknown tags are skipped.
#pragma once

#include <cstring>
#include <string>
#include <type_traits>
#include <vector>

#include "cudaring/error.hpp"

namespace cudaring::gst {

inline constexpr size_t record_header_bytes = 2 * sizeof(uint32_t);

/// For a peer whose caps, metadata or events make no sense.
[[noreturn]] inline void corrupt(const std::string& what) {
  throw Error(ErrorCode::protocol, what);
}

template <class Plain>
Bytes bytes_of(const Plain& value) {
  static_assert(std::is_trivially_copyable_v<Plain>);
  return std::as_bytes(std::span(&value, 1));
}

inline Bytes bytes_of(const std::string& text) {
  return std::as_bytes(std::span(text));
}

/// Appends a record that is a fixed part and a variable one.
void append_record(std::vector<std::byte>& out, uint32_t tag, Bytes head, Bytes tail = {});

/// Reads a peer's bytes. Whatever does not add up is thrown as ErrorCode::protocol.
class Cursor {
 public:
  explicit Cursor(Bytes bytes) : bytes_(bytes) {}

  Bytes take(size_t count);
  Bytes rest() { return take(bytes_.size()); }
  [[nodiscard]] bool empty() const { return bytes_.empty(); }

  template <class Plain>
  Plain take() {
    Plain value{};
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

 private:
  Bytes bytes_;
};

struct Record {
  uint32_t tag;
  Cursor body;
};

/// Whether the bytes are records at all. A producer that is no element may send anything.
bool are_records(Bytes bytes);

/// Gives none if they are not.
std::vector<Record> read_records(Bytes bytes);

}  // namespace cudaring::gst
