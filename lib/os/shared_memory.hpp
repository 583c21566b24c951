// Sealed memfds, and mappings of them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "os/fd.hpp"

namespace cudaring::os {

enum class Access : uint8_t { read, read_write };

/// Owns an mmap(). Shared mappings are left out of core dumps: the peer sees no hang-up until the
/// dump is written.
class Mapping {
 public:
  Mapping() = default;

  /// Maps a peer's memfd. It has to be sealed against shrinking and at least `size` bytes long,
  /// so that no access can raise SIGBUS.
  Mapping(const Fd& fd, size_t size, Access access, size_t offset = 0);

  /// Zeroed memory that no other process sees.
  explicit Mapping(size_t size);

  [[nodiscard]] std::byte* data() const noexcept { return data_.get(); }
  [[nodiscard]] size_t size() const noexcept { return data_.get_deleter().size; }

  /// Prefaults those pages for writing, in one call. It is only a hint, which needs Linux 5.14.
  /// `offset` is a multiple of the page size.
  void populate(size_t offset, size_t size) const noexcept;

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

  /// The pages that have been touched. The others cost nothing.
  [[nodiscard]] size_t resident_bytes() const;

  Fd fd;
  Mapping mapping;
};

/// Reads a peer's memfd that is large and mostly holes. Touching a hole through a mapping, as a
/// core dump or mlockall() does, would make it real memory for as long as the peer lives.
class SparseReader {
 public:
  /// The memfd has to be sealed against shrinking, and at least `size` bytes long.
  SparseReader(Fd fd, size_t size);

  /// Maps the page that contains `offset`, and returns that byte's address. For data read often.
  [[nodiscard]] const std::byte* map(size_t offset);

  [[nodiscard]] std::vector<std::byte> read(size_t offset, size_t size) const;

  /// Frees the descriptor. What is mapped stays, and nothing more can be read.
  void close() { fd_ = {}; }

 private:
  Fd fd_;
  std::vector<Mapping> pages_;
};

size_t page_size() noexcept;

}  // namespace cudaring::os
