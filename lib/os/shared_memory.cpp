#include "os/shared_memory.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>

#include "base/fail.hpp"

namespace cudaring::os {
namespace {

void add_seals(const Fd& fd, int seals) {
  if (fcntl(fd.get(), F_ADD_SEALS, seals) != 0) fail_errno("sealing shared memory");
}

void check_memfd(const Fd& fd, size_t size) {
  // The seal is checked first, since without it the size could shrink after its own check.
  const int seals = fcntl(fd.get(), F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0) violation("its shared memory is not sealed");
  // Whatever the seals, touching a huge page raises SIGBUS when the kernel has none left.
  if (struct statfs system{}; fstatfs(fd.get(), &system) == 0 && system.f_type == HUGETLBFS_MAGIC) {
    violation("its shared memory is made of huge pages");
  }
  struct stat status{};
  if (fstat(fd.get(), &status) != 0) fail_errno("fstat");
  if (size == 0 || static_cast<size_t>(status.st_size) < size) {
    violation("its shared memory has {} bytes and not {}", status.st_size, size);
  }
}

std::byte* map_memory(size_t size, int protection, int flags, int fd, size_t offset) {
  void* const data = mmap(nullptr, size, protection, flags, fd, static_cast<off_t>(offset));
  if (data != MAP_FAILED) return static_cast<std::byte*>(data);
  switch (errno) {
    case EACCES:
    case EPERM: violation("its shared memory cannot be mapped");
    case ENOMEM:
      fail(ErrorCode::out_of_resources,
           "Out of address space for {} bytes. Raise `ulimit -v` or vm.max_map_count", size);
    case EAGAIN:
      fail(ErrorCode::out_of_resources,
           "Out of lockable memory for {} bytes, in a process that has called mlockall(). Raise "
           "`ulimit -l`",
           size);
    default: fail_errno("mmap");
  }
}

/// Past this limit, ftruncate() would end the process with SIGXFSZ.
void check_file_size_limit(size_t size) {
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) {
    fail(ErrorCode::out_of_resources,
         "Shared memory of {} bytes counts as a file, and files are limited to {} bytes. Raise "
         "`ulimit -f`",
         size, limit.rlim_cur);
  }
}

}  // namespace

Mapping::Mapping(const Fd& fd, size_t size, Access access, size_t offset) {
  check_memfd(fd, offset + size);
  const int protection = access == Access::read ? PROT_READ : PROT_READ | PROT_WRITE;
  data_ = {map_memory(size, protection, MAP_SHARED, fd.get(), offset), Unmap{size}};
  madvise(data(), size, MADV_DONTDUMP);
}

Mapping::Mapping(size_t size)
    : data_(map_memory(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
            Unmap{size}) {}

void Mapping::populate(size_t offset, size_t size) const noexcept {
  constexpr int populate_write = 23;  // MADV_POPULATE_WRITE, which older C libraries lack.
  madvise(data() + offset, size, populate_write);
}

void Mapping::Unmap::operator()(std::byte* data) const noexcept {
  munmap(data, size);
}

SharedMemory::SharedMemory(const char* name, size_t size, Access peers_may)
    : fd(Fd::checked(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create")) {
  check_file_size_limit(size);
  if (ftruncate(fd.get(), static_cast<off_t>(size)) != 0) fail_errno("ftruncate");
  add_seals(fd, F_SEAL_SHRINK | F_SEAL_GROW);
  mapping = Mapping(fd, size, Access::read_write);

  // This seal leaves the mapping above as the only way to write. Linux has it since 5.1; without
  // it, only a peer's own read-only mapping keeps it from writing.
  constexpr int future_write = 0x10;  // F_SEAL_FUTURE_WRITE, which older C libraries lack.
  if (peers_may == Access::read && fcntl(fd.get(), F_ADD_SEALS, future_write) != 0 &&
      errno != EINVAL) {
    fail_errno("sealing shared memory");
  }
  add_seals(fd, F_SEAL_SEAL);
}

size_t SharedMemory::resident_bytes() const {
  constexpr size_t block_bytes = 512;
  struct stat status{};
  return fstat(fd.get(), &status) == 0 ? status.st_blocks * block_bytes : 0;
}

SparseReader::SparseReader(Fd fd, size_t size) : fd_(std::move(fd)) {
  check_memfd(fd_, size);
}

const std::byte* SparseReader::map(size_t offset) {
  const size_t within = offset % page_size();
  return pages_.emplace_back(fd_, within + 1, Access::read, offset - within).data() + within;
}

std::vector<std::byte> SparseReader::read(size_t offset, size_t size) const {
  std::vector<std::byte> bytes(size);
  if (size > 0 &&
      pread(fd_.get(), bytes.data(), size, static_cast<off_t>(offset)) != std::ssize(bytes)) {
    violation("its shared memory cannot be read");
  }
  return bytes;
}

size_t page_size() noexcept {
  return static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

}  // namespace cudaring::os
