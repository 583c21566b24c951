#include "frames/memory/block.hpp"

#include "base/fail.hpp"

namespace cudaring::memory {
namespace {

template <class Byte>
void check_side(const Layout& shape, std::span<const BasicPlaneData<Byte>> planes) {
  if (planes.size() != shape.planes.size()) {
    fail(ErrorCode::invalid_argument, "{} has {} planes, not {}", shape.format, shape.planes.size(),
         planes.size());
  }
  for (size_t i = 0; i < planes.size(); ++i) {
    if (!planes[i].data || planes[i].stride < shape.planes[i].row_bytes) {
      fail(ErrorCode::invalid_argument,
           "Plane {} needs an address, and a stride of at least {} bytes", i,
           shape.planes[i].row_bytes);
    }
  }
}

}  // namespace

void check_planes(const Copy& copy) {
  check_side(copy.shape, copy.from);
  check_side(copy.shape, copy.to);
}

}  // namespace cudaring::memory
