// The code that needs GStreamer is in a module that is loaded on demand, so the rest runs without.
#pragma once

#include <dlfcn.h>

#include "base/fail.hpp"

namespace cudaring::command {

/// Loads the module, and finds its `extern "C"` function of that name and type.
template <class Function>
Function* gstreamer_function(const char* name) {
  void* const module = dlopen("libcudaring-gstreamer-commands.so", RTLD_NOW);
  void* const function = module ? dlsym(module, name) : nullptr;
  if (!function) {
    fail(ErrorCode::incompatible,
         "This command needs GStreamer, and a cudaring that was built with it: {}", dlerror());
  }
  return reinterpret_cast<Function*>(function);
}

}  // namespace cudaring::command
