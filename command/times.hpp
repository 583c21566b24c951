// Times that people type.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <ctime>
#include <optional>
#include <string>

#include "base/clocks.hpp"

namespace cudaring::command {

/// Reads nanoseconds on CLOCK_MONOTONIC, or an ISO 8601 date and time, which is local unless it has
/// a zone. Nothing if it is neither.
inline std::optional<int64_t> capture_time_in(std::string text) {
  std::ranges::replace(text, ',', '.');  // Either may start the fraction.
  constexpr int64_t second_ns = 1'000'000'000;
  const char* const end = text.c_str() + text.size();
  if (uint64_t ns = 0; text.find_first_not_of("0123456789") == std::string::npos) {
    const bool fits = std::from_chars(text.c_str(), end, ns).ec == std::errc() && ns >> 62 == 0;
    return fits ? std::optional(int64_t(ns)) : std::nullopt;
  }

  std::tm time{};
  const char* rest = nullptr;
  for (const char* const format : {"%FT%T", "%F %T", "%FT%R", "%F %R", "%Y%m%dT%H%M%S"}) {
    time = {.tm_isdst = -1};
    if (rest = strptime(text.c_str(), format, &time); rest) break;
  }
  if (!rest || time.tm_year < 70 || time.tm_year > 200) return std::nullopt;
  const std::chrono::year year(1900 + time.tm_year);
  if (!(year / (time.tm_mon + 1) / time.tm_mday).ok()) return std::nullopt;
  double fraction = 0;
  if (*rest == '.') rest = std::from_chars(rest, end, fraction, std::chars_format::fixed).ptr;
  std::tm zone{};
  if (rest != end && strptime(rest, "%z", &zone) != end) return std::nullopt;
  const int64_t seconds = rest == end ? mktime(&time) : timegm(&time) - zone.tm_gmtoff;

  const Clocks now = Clocks::now();
  return (seconds * second_ns) + int64_t(fraction * second_ns) - now.realtime_ns + now.monotonic_ns;
}

}  // namespace cudaring::command
