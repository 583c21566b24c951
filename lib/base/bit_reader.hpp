#pragma once

#include <bit>
#include <utility>

#include "cudaring/common.hpp"

namespace cudaring {

/// Reads the bits of an H.264 or H.265 NAL unit, without its emulation prevention bytes. Past the
/// end it gives zeros.
class BitReader {
 public:
  explicit BitReader(Bytes bytes) : bytes_(bytes) {}

  /// Reads `count` bits. If that is over 32, only the last 32 are returned.
  uint32_t bits(unsigned count) {
    uint32_t value = 0;
    for (; count > 0; --count) {
      if (bits_left_ == 0) load_byte();
      value = (value << 1) | ((byte_ >> --bits_left_) & 1);
    }
    return value;
  }

  /// An Exp-Golomb code, which the standards call ue(v).
  uint32_t golomb() {
    unsigned zeros = 0;
    while (bits(1) == 0 && zeros < 31) ++zeros;
    return (1U << zeros) - 1 + bits(zeros);
  }

  /// Whether the stop bit, which ends the unit's data, has been read. The unit has to end with that
  /// bit's byte.
  [[nodiscard]] bool is_past_end() const {
    if (at_ != bytes_.size()) return at_ > bytes_.size();
    return std::cmp_less_equal(bits_left_, std::countr_zero(byte_));
  }

 private:
  void load_byte() {
    const auto next = [&] {
      return at_++ < bytes_.size() ? std::to_integer<uint32_t>(bytes_[at_ - 1]) : 0;
    };
    byte_ = next();
    if (zeros_ >= 2 && byte_ == 3) {
      zeros_ = 0;
      byte_ = next();
    }
    zeros_ = byte_ == 0 ? zeros_ + 1 : 0;
    bits_left_ = 8;
  }

  Bytes bytes_;
  size_t at_ = 0;
  uint32_t byte_ = 0;
  unsigned bits_left_ = 0;
  unsigned zeros_ = 0;
};

}  // namespace cudaring
