// Tagged records: a 32-bit tag, a 32-bit length and that many bytes, all little-endian. They make
// up the socket's messages, and the metadata and stream data that the elements send.
#pragma once

#include <array>
#include <bit>
#include <cstring>
#include <string>
#include <type_traits>
#include <vector>

#include "base/fail.hpp"

namespace cudaring {

static_assert(std::endian::native == std::endian::little);

inline constexpr size_t record_header_bytes = 2 * sizeof(uint32_t);

template <class Plain>
Bytes bytes_of(const Plain& value) {
  static_assert(std::is_trivially_copyable_v<Plain>);
  return std::as_bytes(std::span(&value, 1));
}

inline Bytes bytes_of(const std::string& text) {
  return std::as_bytes(std::span(text));
}

/// Also for comparing bytes: a string_view uses memcmp, and ranges::equal on std::byte does not.
inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Copies the parts to `out`, one after another.
inline void write_parts(std::byte* out, std::initializer_list<Bytes> parts) {
  for (const Bytes part : parts) {
    if (!part.empty()) std::memcpy(out, part.data(), part.size());
    out += part.size();
  }
}

inline void append_bytes(std::vector<std::byte>& out, Bytes bytes) {
  const size_t start = out.size();
  out.resize(start + bytes.size());
  write_parts(out.data() + start, {bytes});
}

/// Appends a record whose body is `head` followed by `tail`.
inline void append_record(std::vector<std::byte>& out, uint32_t tag, Bytes head, Bytes tail = {}) {
  const std::array lead{tag, static_cast<uint32_t>(head.size() + tail.size())};
  const size_t start = out.size();
  out.resize(start + sizeof lead + head.size() + tail.size());
  write_parts(&out[start], {bytes_of(lead), head, tail});
}

struct Record;

/// Reads a peer's bytes from the front. Reading past their end is a violation.
class Cursor {
 public:
  /// `complaint` is the error message for reading past the end.
  Cursor(Bytes bytes, const char* complaint) : bytes_(bytes), complaint_(complaint) {}

  [[nodiscard]] bool empty() const { return bytes_.empty(); }

  Bytes take(size_t count) {
    if (count > bytes_.size()) violation("{}", complaint_);
    const Bytes front = bytes_.first(count);
    bytes_ = bytes_.subspan(count);
    return front;
  }

  template <class Plain>
  Plain take() {
    Plain value{};
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  Bytes rest() { return take(bytes_.size()); }
  Record take_record();

 private:
  Bytes bytes_;
  const char* complaint_;
};

struct Record {
  uint32_t tag;
  Cursor body;
};

inline Record Cursor::take_record() {
  const auto tag = take<uint32_t>();
  const auto size = take<uint32_t>();
  return {tag, Cursor(take(size), complaint_)};
}

}  // namespace cudaring
