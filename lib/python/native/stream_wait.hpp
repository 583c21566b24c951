// The one thing that the package asks of the driver itself.
#pragma once

#include <dlfcn.h>

#include <string>

#include "cudaring/error.hpp"

namespace cudaring::python {

template <class... Arguments>
int call_driver(const char* name, Arguments... arguments) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  void* const function = driver ? dlsym(driver, name) : nullptr;
  return function ? reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) : -1;
}

/// Waits for a stream of that GPU's primary context, on any thread. Returns the CUresult.
inline int wait_for_stream(int device, Stream stream) {
  CUctx_st* context = nullptr;
  int result = call_driver("cuDevicePrimaryCtxRetain", &context, device);
  if (result != 0) return result;
  result = call_driver("cuCtxPushCurrent_v2", context);
  if (result == 0) {
    result = call_driver("cuStreamSynchronize", stream);
    call_driver("cuCtxPopCurrent_v2", &context);
  }
  call_driver("cuDevicePrimaryCtxRelease_v2", device);
  return result;
}

}  // namespace cudaring::python
