#include "os/shared_memory.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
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

}  // namespace

Mapping::Mapping(const Fd& fd, size_t size, Access access) {
  // The seal first: only then does the size stay what it is.
  const int seals = fcntl(fd.get(), F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0) violation("its shared memory is not sealed");
  // Whatever the seals, touching a huge page raises SIGBUS when the kernel has none left.
  if (struct statfs system{}; fstatfs(fd.get(), &system) == 0 && system.f_type == HUGETLBFS_MAGIC) {
    violation("its shared memory is made of huge pages");
  }
  struct stat status{};
  if (fstat(fd.get(), &status) != 0) fail_errno("fstat");
  if (size == 0 || static_cast<size_t>(status.st_size) < size) {
    violation("its shared memory has ", status.st_size, " bytes and not ", size);
  }

  const int protection = access == Access::read ? PROT_READ : PROT_READ | PROT_WRITE;
  void* const data = mmap(nullptr, size, protection, MAP_SHARED, fd.get(), 0);
  if (data == MAP_FAILED) {
    if (errno == EACCES || errno == EPERM) violation("its shared memory cannot be mapped");
    fail_errno("mmap");
  }
  data_ = {static_cast<std::byte*>(data), Unmap{size}};
}

void Mapping::Unmap::operator()(std::byte* data) const noexcept {
  munmap(data, size);
}

SharedMemory::SharedMemory(const char* name, size_t size, Access peers_may)
    : fd(Fd::checked(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create")) {
  if (ftruncate(fd.get(), static_cast<off_t>(size)) != 0) fail_errno("ftruncate");
  add_seals(fd, F_SEAL_SHRINK | F_SEAL_GROW);
  mapping = Mapping(fd, size, Access::read_write);

  // This seal leaves the mapping above as the only way to write. Linux has it since 5.1; without
  // it, only a peer's own read-only mapping keeps it from writing.
  if (peers_may == Access::read && fcntl(fd.get(), F_ADD_SEALS, F_SEAL_FUTURE_WRITE) != 0 &&
      errno != EINVAL) {
    fail_errno("sealing shared memory");
  }
  add_seals(fd, F_SEAL_SEAL);
}

size_t page_size() noexcept {
  return static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

}  // namespace cudaring::os
