// Text for people to read.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <string>
#include <vector>

#include "base/fail.hpp"
#include "cudaring/common.hpp"

namespace cudaring::command {

inline std::string seconds(int64_t ns) {
  return fmt::format("{:.3f} s", static_cast<double>(ns) / 1e9);
}

inline std::string mebibytes(uint64_t bytes) {
  return fmt::format("{:.1f} MiB", static_cast<double>(bytes) / (1 << 20));
}

/// Returns false if nobody reads the output any more.
/// @throws Error For any other failure, such as a full disk.
inline bool print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0)
    return true;
  if (errno != EPIPE) fail_errno("Writing to standard output");
  return false;
}

/// Writes a line to standard error.
inline void say(const std::string& text) {
  std::fputs((printable(text) + "\n").c_str(), stderr);
}

/// Hides all that follows "://", for quoting misplaced input that may be a URI with a password.
inline std::string without_uri(const std::string& text) {
  const size_t scheme_end = text.find("://");
  return scheme_end == std::string::npos ? text : text.substr(0, scheme_end) + "://...";
}

/// A string for JSON or Prometheus. After printable(), only these two characters need an escape.
inline std::string in_quotes(std::string_view text) {
  std::string quoted = "\"";
  for (const char sign : printable(text)) {
    if (sign == '"' || sign == '\\') quoted += '\\';
    quoted += sign;
  }
  return quoted + '"';
}

inline size_t characters_in(const std::string& utf8) {
  return std::ranges::count_if(utf8, [](char byte) { return (byte & 0xc0) != 0x80; });
}

using Rows = std::vector<std::vector<std::string>>;

/// Rows whose columns line up.
inline std::string table(const Rows& rows, std::string_view indent = "  ") {
  std::vector<size_t> widths(rows.at(0).size());
  for (const auto& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i)
      widths[i] = std::max(widths[i], characters_in(row[i]));
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      text.append(i == 0 ? indent : "  ").append(row[i]);
      if (i + 1 < row.size()) text.append(widths[i] - characters_in(row[i]), ' ');
    }
    text += '\n';
  }
  return text;
}

}  // namespace cudaring::command
