#include <cstring>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "frames/memory/block.hpp"
#include "os/shared_memory.hpp"

namespace cudaring::memory {
namespace {

class HostBlock final : public Block {
 public:
  HostBlock(os::Mapping mapping, os::Fd fd) : mapping_(std::move(mapping)), fd_(std::move(fd)) {}

  [[nodiscard]] std::byte* data() const override { return mapping_.data(); }
  [[nodiscard]] size_t size() const override { return mapping_.size(); }
  [[nodiscard]] int fd() const override { return fd_.get(); }

 private:
  os::Mapping mapping_;
  os::Fd fd_;
};

class HostAllocator final : public Allocator {
 public:
  [[nodiscard]] size_t block_size(size_t bytes) const override {
    return round_up(bytes, os::page_size());
  }

  std::unique_ptr<Block> allocate(size_t bytes) override {
    os::SharedMemory memory("cudaring-slot", block_size(bytes), os::Access::read);
    return std::make_unique<HostBlock>(std::move(memory.mapping), std::move(memory.fd));
  }

  std::unique_ptr<Block> allocate_private(size_t bytes) override {
    return std::make_unique<HostBlock>(os::Mapping(block_size(bytes)), os::Fd());
  }

  std::unique_ptr<Block> import(const os::Fd& fd, size_t size) override {
    return std::make_unique<HostBlock>(os::Mapping(fd, size, os::Access::read), os::Fd());
  }

  void copy(const Copy& copy, Stream /*stream*/) override {
    check_planes(copy);
    if (copy.from_memory != Memory::host || copy.to_memory != Memory::host) {
      fail(ErrorCode::invalid_argument,
           "A ring in host memory copies only to and from host memory");
    }
    for (size_t i = 0; i < copy.shape.planes.size(); ++i) {
      const Plane& plane = copy.shape.planes[i];
      for (size_t row = 0; row < plane.rows; ++row) {
        std::memcpy(copy.to[i].data + (row * copy.to[i].stride),
                    copy.from[i].data + (row * copy.from[i].stride), plane.row_bytes);
      }
    }
  }
};

}  // namespace

std::unique_ptr<Allocator> host_allocator() {
  return std::make_unique<HostAllocator>();
}

}  // namespace cudaring::memory
