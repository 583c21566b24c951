#include "cuda/kernel_code.hpp"

#include "base/fail.hpp"

namespace cudaring::cuda {
namespace {

int architecture_of(int device) {
  int major = 0;
  int minor = 0;
  CUDA_CALL(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  CUDA_CALL(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  return (major * 10) + minor;
}

}  // namespace

const char* KernelCode::image_for(int architecture) const {
  for (const MachineCode& code : machine_code) {
    const bool same_generation = code.architecture / 10 == architecture / 10;
    if (same_generation && code.architecture <= architecture) return code.image;
  }
  return ptx;
}

OwnedModule load_module(const Context& context, const KernelCode& code) {
  const Scope scope(context);
  const int device = device_of(context);
  const char* const image = code.image_for(architecture_of(device));
  CUmodule module = nullptr;
  try {
    CUDA_CALL(cuModuleLoadData, &module, image);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::cuda) throw;
    fail(ErrorCode::cuda,
         "Cannot load the kernels on {}: {}. CUDA {} compiled them. Update the driver to that "
         "version, or build with NVRTC 12.0, which serves every driver for CUDA 12 and GPUs from "
         "Pascal on",
         name_of(device), error.what(), code.cuda_version);
  }
  return {module, Destroy{context}};
}

}  // namespace cudaring::cuda
