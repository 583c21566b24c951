#pragma once

#include "cudaring/layout.hpp"

namespace cudaring::producer {

/// Keeps slots at one size for tensors whose size varies, as batches and detections do. The pool
/// would otherwise free its slots and allocate new ones for each.
class TensorRoom {
 public:
  /// `layout`, with the size of the largest tensor of late.
  [[nodiscard]] Layout widened(Layout layout, int64_t now_ns) {
    if (layout.size > bytes_ || now_ns - needed_ns_ > kept_ns) bytes_ = layout.size;
    if (2 * layout.size >= bytes_) needed_ns_ = now_ns;
    layout.size = bytes_;
    return layout;
  }

 private:
  static constexpr int64_t kept_ns = 10'000'000'000;

  size_t bytes_ = 0;
  int64_t needed_ns_ = 0;  // When a tensor last filled half of that.
};

}  // namespace cudaring::producer
