// For LD_AUDIT: counts calls on their way to the CUDA driver, in the file that CUDARING_CALL_COUNTS
// names. cudaring and GStreamer both find the driver's functions with dlsym(), which the dynamic
// linker reports here. The program's own calls, which write and read the frames, are left out.
#include <cuda.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>

namespace {

/// gauges.py has the same order. `ordering` is expected, and shows that calls do come through.
enum Kind : uint8_t { allocate, import, copy, synchronize, ordering, kinds };

enum Object : uint8_t { program, driver, library };

std::atomic<uint64_t>* counts;

template <int id, Kind kind, class Function>
struct Hook;

template <int id, Kind kind, class... Arguments>
struct Hook<id, kind, CUresult (*)(Arguments...)> {
  static inline CUresult (*real)(Arguments...);

  static CUresult call(Arguments... arguments) {
    counts[kind].fetch_add(1, std::memory_order_relaxed);
    return real(arguments...);
  }

  static uintptr_t wrap(uintptr_t address) {
    real = reinterpret_cast<decltype(real)>(address);
    return reinterpret_cast<uintptr_t>(&call);
  }
};

// cuda.h renames many functions to their current version, and the symbol has that name.
#define SYMBOL(function) #function
#define COUNT(kind, function)                   \
  if (std::strcmp(name, SYMBOL(function)) == 0) \
  return Hook<__LINE__, kind, decltype(&::function)>::wrap(address)

uintptr_t counted(const char* name, uintptr_t address) {
  COUNT(allocate, cuMemAlloc);
  COUNT(allocate, cuMemAllocAsync);
  COUNT(allocate, cuMemAllocFromPoolAsync);
  COUNT(allocate, cuMemAllocHost);
  COUNT(allocate, cuMemAllocPitch);
  COUNT(allocate, cuMemCreate);
  COUNT(import, cuIpcGetMemHandle);
  COUNT(import, cuIpcOpenEventHandle);
  COUNT(import, cuIpcOpenMemHandle);
  COUNT(import, cuMemExportToShareableHandle);
  COUNT(import, cuMemHostRegister);
  COUNT(import, cuMemImportFromShareableHandle);
  COUNT(import, cuMemMap);
  COUNT(copy, cuMemcpy2D);
  COUNT(copy, cuMemcpy2DAsync);
  COUNT(copy, cuMemcpyDtoDAsync);
  COUNT(copy, cuMemcpyDtoHAsync);
  COUNT(copy, cuMemcpyHtoDAsync);
  COUNT(synchronize, cuCtxSynchronize);
  COUNT(synchronize, cuEventSynchronize);
  COUNT(synchronize, cuStreamSynchronize);
  COUNT(ordering, cuEventQuery);
  COUNT(ordering, cuEventRecord);
  COUNT(ordering, cuStreamBatchMemOp);
  COUNT(ordering, cuStreamQuery);
  COUNT(ordering, cuStreamWaitEvent);
  COUNT(ordering, cuStreamWaitValue32);
  return address;
}

}  // namespace

/// Returning 0 has the linker go on without this module.
unsigned la_version(unsigned version) {
  const char* const path = std::getenv("CUDARING_CALL_COUNTS");
  const int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
  if (fd < 0) return 0;
  void* const file =
      mmap(nullptr, kinds * sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  close(fd);
  if (file == MAP_FAILED) return 0;
  counts = static_cast<std::atomic<uint64_t>*>(file);
  return version < LAV_CURRENT ? version : LAV_CURRENT;
}

unsigned la_objopen(link_map* map, Lmid_t /*space*/, uintptr_t* cookie) {
  if (map->l_name[0] == '\0') {
    *cookie = program;
  } else {
    *cookie = std::strstr(map->l_name, "libcuda.so") ? driver : library;
  }
  return *cookie == driver ? LA_FLG_BINDTO : LA_FLG_BINDFROM;
}

uintptr_t la_symbind64(Elf64_Sym* symbol, unsigned /*index*/, uintptr_t* user, uintptr_t* owner,
                       unsigned* /*flags*/, const char* name) {
  return *user == library && *owner == driver ? counted(name, symbol->st_value) : symbol->st_value;
}
