// Sealed memfds, and mappings of them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "os/fd.hpp"

namespace cudaring::os {

enum class Access : uint8_t { read, read_write };

/// Owns an mmap().
class Mapping {
 public:
  Mapping() = default;

  /// Maps a peer's memfd. It has to be sealed against shrinking and at least `size` bytes long,
  /// so that no access can raise SIGBUS.
  Mapping(const Fd& fd, size_t size, Access access);

  [[nodiscard]] std::byte* data() const noexcept { return data_.get(); }
  [[nodiscard]] size_t size() const noexcept { return data_.get_deleter().size; }

 private:
  struct Unmap {
    size_t size;
    void operator()(std::byte* data) const noexcept;
  };
  std::unique_ptr<std::byte, Unmap> data_{nullptr, Unmap{0}};
};

/// Zeroed memory that this process can write, and that nobody can resize.
struct SharedMemory {
  SharedMemory(const char* name, size_t size, Access peers_may);

  Fd fd;
  Mapping mapping;
};

size_t page_size() noexcept;

}  // namespace cudaring::os
