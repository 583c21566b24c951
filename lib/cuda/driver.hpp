// The CUDA driver, loaded at run time, and the one way to call it.
#pragma once

#include <cuda.h>

#include <source_location>
#include <string>

#include "cudaring/error.hpp"

// clang-format off
#define CUDARING_DRIVER_FUNCTIONS(X) \
  X(cuCtxGetCurrent) X(cuCtxGetDevice) X(cuCtxPopCurrent) X(cuCtxPushCurrent) X(cuCtxSynchronize) \
  X(cuDeviceGet) X(cuDeviceGetAttribute) X(cuDeviceGetCount) X(cuDeviceGetName) \
  X(cuDevicePrimaryCtxRelease) X(cuDevicePrimaryCtxRetain) X(cuDriverGetVersion) X(cuEventCreate) \
  X(cuEventDestroy) X(cuEventQuery) X(cuEventRecord) X(cuEventSynchronize) X(cuGetErrorName) \
  X(cuInit) X(cuIpcGetEventHandle) X(cuIpcOpenEventHandle) X(cuLaunchHostFunc) \
  X(cuLaunchKernel) X(cuMemAddressFree) \
  X(cuMemAddressReserve) X(cuMemAlloc) X(cuMemAllocHost) X(cuMemAllocPitch) X(cuMemCreate) \
  X(cuMemExportToShareableHandle) X(cuMemFree) X(cuMemFreeHost) X(cuMemGetAllocationGranularity) \
  X(cuMemGetInfo) X(cuMemHostGetDevicePointer) X(cuMemHostRegister) X(cuMemHostUnregister) \
  X(cuMemImportFromShareableHandle) X(cuMemMap) X(cuMemRelease) X(cuMemSetAccess) X(cuMemUnmap) \
  X(cuMemcpy2DAsync) X(cuMemcpyAsync) X(cuMemcpyDtoHAsync) X(cuMemcpyHtoDAsync) \
  X(cuMemsetD32Async) X(cuMemsetD8Async) \
  X(cuModuleGetFunction) X(cuModuleLoadData) X(cuModuleUnload) \
  X(cuStreamBatchMemOp) X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamIsCapturing) \
  X(cuStreamQuery) X(cuStreamSynchronize) X(cuStreamWaitEvent) X(cuStreamWaitValue32) \
  X(cuThreadExchangeStreamCaptureMode)
// clang-format on

namespace cudaring::cuda {

/// A function that this driver lacks is null, and fails only when it is called.
struct Driver {
#define CUDARING_MEMBER(name) decltype(&::name) name = nullptr;  // NOLINT(*-macro-parentheses)
  CUDARING_DRIVER_FUNCTIONS(CUDARING_MEMBER)
#undef CUDARING_MEMBER

  /// cuDeviceGetUuid_v2. Under MIG it gives the instance's UUID, where v1 gives the card's. It is
  /// loaded by name, since the version of cuda.h decides which one cuDeviceGetUuid means.
  using GetUuid = CUresult(CUuuid*, CUdevice);
  GetUuid* get_instance_uuid = nullptr;

  std::string problem;  ///< Why CUDA cannot be used, or empty.
};

/// Loads and initializes the driver on first use. It does not throw where there is none.
const Driver& load_driver();

/// The driver, or ErrorCode::no_gpu.
const Driver& driver();

[[noreturn]] void throw_error(CUresult result, const char* call, std::source_location where);
void log_error(CUresult result, const char* call, std::source_location where) noexcept;

template <class Function, class... Arguments>
CUresult invoke(Function* function, Arguments... arguments) noexcept {
  return function ? function(arguments...) : CUDA_ERROR_NOT_SUPPORTED;
}

inline void check(CUresult result, const char* call,
                  std::source_location where = std::source_location::current()) {
  if (result != CUDA_SUCCESS) throw_error(result, call, where);
}

inline bool check_ready(CUresult result, const char* call,
                        std::source_location where = std::source_location::current()) {
  if (result == CUDA_ERROR_NOT_READY) return false;
  check(result, call, where);
  return true;
}

inline void check_teardown(CUresult result, const char* call,
                           std::source_location where = std::source_location::current()) noexcept {
  if (result != CUDA_SUCCESS) log_error(result, call, where);
}

}  // namespace cudaring::cuda

/// Calls the driver, and throws an Error that names the call, the CUDA error and the place.
#define CUDA_CALL(name, ...)                                                                      \
  ::cudaring::cuda::check(::cudaring::cuda::invoke(::cudaring::cuda::driver().name, __VA_ARGS__), \
                          #name)

/// Like CUDA_CALL, for a query. Returns false for CUDA_ERROR_NOT_READY.
#define CUDA_READY(name, ...)    \
  ::cudaring::cuda::check_ready( \
      ::cudaring::cuda::invoke(::cudaring::cuda::driver().name, __VA_ARGS__), #name)

/// Like CUDA_CALL, for a destructor: an error is logged and not thrown.
#define CUDA_TEARDOWN(name, ...)    \
  ::cudaring::cuda::check_teardown( \
      ::cudaring::cuda::invoke(::cudaring::cuda::load_driver().name, __VA_ARGS__), #name)
