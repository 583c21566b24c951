// Exports memory as DLPack capsules.
#pragma once

#include "bindings.hpp"

namespace cudaring::python {

/// A tensor in memory.
struct View {
  std::byte* data = nullptr;
  int device = -1;  ///< The GPU's index, or -1 for host memory.
  nb::dlpack::dtype type;
  int32_t rank = 0;
  std::array<int64_t, limits::tensor_rank> shape{};
  std::array<int64_t, limits::tensor_rank> strides{};  ///< In elements.
  bool writable = false;
  bool copied = false;
};

/// A view of the pixels that start at `address`. `geometry` is a Geometry of _pixels.py.
View view_of(uintptr_t address, const nb::tuple& geometry, int device);

/// The tensor that is made from the capsule keeps `owner`. `max_version` is the argument of
/// `__dlpack__`.
nb::object make_capsule(nb::handle owner, const View& view, nb::handle max_version);

}  // namespace cudaring::python
