// Where a slot lives: CUDA virtual memory, or a host memfd.
#pragma once

#include <memory>
#include <span>

#include "cudaring/layout.hpp"
#include "os/fd.hpp"

namespace cudaring::memory {

/// One allocation, mapped in this process. The kernel frees it when no process has it any more.
class Block {
 public:
  Block() = default;
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  virtual ~Block() = default;

  [[nodiscard]] virtual std::byte* data() const = 0;
  [[nodiscard]] virtual size_t size() const = 0;

  /// The descriptor that another process imports. An imported or private block has none.
  [[nodiscard]] virtual int fd() const = 0;
};

/// A copy of a frame's planes between two places, either of which may be outside the ring.
struct Copy {
  const Layout& shape;  ///< Gives the rows and their lengths.
  std::span<const ConstPlaneData> from;
  Memory from_memory;
  std::span<const PlaneData> to;
  Memory to_memory;
};

class Allocator {
 public:
  Allocator() = default;
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  virtual ~Allocator() = default;

  /// The size of the block that would hold that many bytes.
  [[nodiscard]] virtual size_t block_size(size_t bytes) const = 0;

  /// A cleared block that this process can write.
  [[nodiscard]] virtual std::unique_ptr<Block> allocate(size_t bytes) = 0;

  /// A block for this process alone, which needs no descriptor. It is not cleared.
  [[nodiscard]] virtual std::unique_ptr<Block> allocate_private(size_t bytes) = 0;

  /// Maps a peer's block read-only. A descriptor that is no such block is a violation.
  [[nodiscard]] virtual std::unique_ptr<Block> import(const os::Fd& fd, size_t size) = 0;

  /// Copies in order on `stream`. A target in host memory is complete on return.
  virtual void copy(const Copy& copy, Stream stream) = 0;
};

std::unique_ptr<Allocator> host_allocator();
std::unique_ptr<Allocator> cuda_allocator(const Context& context);

/// The planes of a frame that starts at `base`.
template <class Byte>
std::vector<BasicPlaneData<Byte>> planes_at(Byte* base, const Layout& layout) {
  std::vector<BasicPlaneData<Byte>> planes;
  planes.reserve(layout.planes.size());
  for (const Plane& plane : layout.planes) planes.push_back({base + plane.offset, plane.stride});
  return planes;
}

/// Throws unless the caller's planes can hold a frame of that shape.
void check_planes(const Copy& copy);

}  // namespace cudaring::memory
