#include "cuda/driver.hpp"

#include <dlfcn.h>

#include <atomic>

#include "base/fail.hpp"

// cuda.h renames many functions to their current version, and the symbol has that name.
#define CUDARING_SYMBOL(name) #name

namespace cudaring::cuda {
namespace {

std::string error_name(const Driver& driver, CUresult result) {
  const char* name = nullptr;
  if (invoke(driver.cuGetErrorName, result, &name) == CUDA_SUCCESS) return name;
  return fmt::format("CUDA error {}", static_cast<int>(result));
}

Driver open_driver() {
  Driver driver;
  void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    driver.problem = fmt::format("the NVIDIA driver cannot be loaded ({})", dlerror());
    return driver;
  }
#define CUDARING_LOAD(name) \
  driver.name = reinterpret_cast<decltype(driver.name)>(dlsym(library, CUDARING_SYMBOL(name)));
  CUDARING_DRIVER_FUNCTIONS(CUDARING_LOAD)
#undef CUDARING_LOAD
  driver.get_instance_uuid =
      reinterpret_cast<Driver::GetUuid*>(dlsym(library, "cuDeviceGetUuid_v2"));
  if (const CUresult result = invoke(driver.cuInit, 0U); result != CUDA_SUCCESS) {
    driver.problem = fmt::format("cuInit failed with {}", error_name(driver, result));
  }
  return driver;
}

std::string describe(CUresult result, const char* call, std::source_location where) {
  std::string_view file = where.file_name();
  file.remove_prefix(file.rfind('/') + 1);
  return fmt::format("{} failed with {} at {}:{}", call, error_name(load_driver(), result), file,
                     where.line());
}

}  // namespace

const Driver& load_driver() {
  // Never destroyed: teardown may call the driver during exit.
  static const Driver* const instance = new Driver(open_driver());
  return *instance;
}

const Driver& driver() {
  const Driver& loaded = load_driver();
  if (!loaded.problem.empty()) fail(ErrorCode::no_gpu, "No CUDA GPU: {}", loaded.problem);
  return loaded;
}

void throw_error(CUresult result, const char* call, std::source_location where) {
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    // The driver returns this same error whichever resource has run out.
    const std::string_view name = call;
    const std::string text = describe(result, call, where);
    if (name == "cuMemAllocHost" || name == "cuMemHostRegister") {
      fail(ErrorCode::out_of_resources, "Out of host memory that can be pinned ({}). Free some",
           text);
    }
    if (name == "cuMemAddressReserve")
      fail(ErrorCode::out_of_resources, "Out of address space ({}). Raise `ulimit -v`", text);
    fail(ErrorCode::out_of_resources,
         "Out of GPU memory ({}). Free some, or lower max-held and buffer-size", text);
  }
  fail(ErrorCode::cuda, "{}", describe(result, call, where));
}

void log_error(CUresult result, const char* call, std::source_location where) noexcept {
  // Skip errors at exit, where the driver frees everything itself. Skip repeats too, since a failed
  // context returns the same error from every call.
  static std::atomic<CUresult> last = CUDA_SUCCESS;
  if (result == CUDA_ERROR_DEINITIALIZED || last.exchange(result) == result) return;
  never_throw([&] { log_unreported(describe(result, call, where).c_str()); });
}

}  // namespace cudaring::cuda
