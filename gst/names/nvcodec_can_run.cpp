#include <dlfcn.h>

#include "gst/memory/cuda_context.hpp"
#include "gst/names/nvcodec_detection.hpp"

namespace cudaring::gst {
namespace {

bool loads(const char* library) {
  return dlopen(library, RTLD_LAZY | RTLD_LOCAL) != nullptr;  // Driver libraries are never closed.
}

}  // namespace

bool nvcodec_can_run() {
  if (!loads("libcuda.so.1")) return false;
#ifndef __aarch64__  // On Jetson, nvcodec registers elements without these libraries.
  if (!loads("libnvcuvid.so.1") && !loads("libnvidia-encode.so.1")) return false;
#endif
  return have_gpu();
}

}  // namespace cudaring::gst
