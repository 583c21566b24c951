// Numbers and tables for people, and JSON for programs.
#pragma once

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "cudaring/common.hpp"

namespace cudaring::command {

inline std::string decimal(double value, int places) {
  char digits[64];
  std::snprintf(digits, sizeof digits, "%.*f", places, value);
  return digits;
}

inline std::string seconds(int64_t ns) {
  return decimal(static_cast<double>(ns) / 1e9, 3) + " s";
}

/// Returns false if nobody reads the output any more.
inline bool print(const std::string& text) {
  return std::fputs(text.c_str(), stdout) >= 0 && std::fflush(stdout) == 0;
}

/// Indented rows whose columns line up. Only the last column may hold other than ASCII.
inline std::string table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(rows.at(0).size());
  for (const auto& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      text += "  " + row[i];
      if (i + 1 < row.size()) text.append(widths[i] - row[i].size(), ' ');
    }
    text += '\n';
  }
  return text;
}

namespace json {

/// printable() leaves valid UTF-8 with no control character, so two characters need escaping.
inline std::string string(std::string_view text) {
  std::string quoted = "\"";
  for (const char character : printable(text)) {
    if (character == '"' || character == '\\') quoted += '\\';
    quoted += character;
  }
  return quoted + '"';
}

inline std::string joined(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text += (text.empty() ? "" : ", ") + item;
  return text;
}

inline std::string array(const std::vector<std::string>& values) {
  return "[" + joined(values) + "]";
}

/// Names, and values that are already JSON.
using Fields = std::vector<std::pair<std::string, std::string>>;

inline std::string object(const Fields& fields) {
  std::vector<std::string> items;
  items.reserve(fields.size());
  for (const auto& [name, value] : fields) items.push_back(string(name) + ": " + value);
  return "{" + joined(items) + "}";
}

}  // namespace json
}  // namespace cudaring::command
