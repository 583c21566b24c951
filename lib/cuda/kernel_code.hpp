// A compiled .cu file, as kernels/compile_kernel.py embeds it, and how it is loaded.
#pragma once

#include <span>

#include "cuda/handles.hpp"

namespace cudaring::cuda {

struct MachineCode {
  int architecture;  ///< The compute capability, as in 70 for 7.0.
  const char* image;
};

struct KernelCode {
  std::span<const MachineCode> machine_code;
  const char* ptx;
  const char* cuda_version;  ///< The CUDA version of the compiler.

  /// The machine code that such a GPU runs, or else the PTX, for the driver to compile.
  [[nodiscard]] const char* image_for(int architecture) const;
};

/// Throws ErrorCode::cuda, with the remedy, if the driver or the GPU is too old for the code.
OwnedModule load_module(const Context& context, const KernelCode& code);

}  // namespace cudaring::cuda
