#include "cudaring/common.hpp"

#include <fmt/format.h>

#include <ctime>

#include "base/enum_names.hpp"
#include "cudaring/error.hpp"

namespace cudaring {
namespace {

/// The length of the printable UTF-8 character that `text` starts with, or 0.
size_t harmless_length(std::string_view text) {
  if (text.empty()) return 0;
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  if (lead < 0xc2 || lead > 0xf4) return 0;

  const size_t length = 2 + (lead >= 0xe0 ? 1 : 0) + (lead >= 0xf0 ? 1 : 0);
  if (text.size() < length) return 0;
  uint32_t point = lead & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    point = (point << 6) | (next & 0x3f);
  }
  constexpr uint32_t lowest[] = {0xa0, 0x800, 0x10000};  // 0xa0: the first past the C1 controls
  const bool valid =
      point >= lowest[length - 2] && point <= 0x10ffff && (point < 0xd800 || point > 0xdfff);
  const bool reorders =
      (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
  return valid && !reorders ? length : 0;
}

}  // namespace

Error::Error(ErrorCode code, const std::string& message, ErrorCause cause)
    : std::runtime_error(printable(message)), code_(code), cause_(cause) {}

std::string printable(std::string_view text) {
  std::string result;
  while (true) {
    size_t harmless = 0;
    while (const size_t length = harmless_length(text.substr(harmless))) harmless += length;
    result += text.substr(0, harmless);
    if (harmless == text.size()) return result;
    result += fmt::format("\\x{:02x}", static_cast<uint8_t>(text[harmless]));
    text.remove_prefix(harmless + 1);
  }
}

int64_t now_ns() noexcept {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (now.tv_sec * 1'000'000'000) + now.tv_nsec;
}

std::string_view version() noexcept {
  return CUDARING_VERSION;
}

std::string_view to_string(Memory memory) noexcept {
  return name_of(memory);
}

std::string_view to_string(SyncMode mode) noexcept {
  return name_of(mode);
}

std::string_view to_string(Delivery delivery) noexcept {
  return name_of(delivery);
}

}  // namespace cudaring
