#pragma once

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "cudaring/error.hpp"

namespace cudaring::fuzz {

inline void require(bool condition) {
  if (!condition) std::abort();
}

/// Says whether `parse` succeeded. The only other way for it to end is a violation.
template <class Parse>
bool accepted(Parse parse) {
  try {
    parse();
    return true;
  } catch (const Error& error) {
    require(error.code() == ErrorCode::protocol);
    return false;
  }
}

/// The fuzzer's bytes, followed by as many zeros as are asked for.
class Input {
 public:
  Input(const uint8_t* data, size_t size) : rest_(data, size) {}

  template <class Value>
  Value take() {
    Value value{};
    const size_t count = std::min(sizeof value, rest_.size());
    if (count != 0) std::memcpy(&value, rest_.data(), count);
    rest_ = rest_.subspan(count);
    return value;
  }

  [[nodiscard]] bool empty() const { return rest_.empty(); }

 private:
  std::span<const uint8_t> rest_;
};

}  // namespace cudaring::fuzz
