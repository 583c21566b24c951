#pragma once

#include <string>
#include <vector>

#include "cudaring/common.hpp"

namespace cudaring {

struct Gpu {
  int index = 0;  ///< In this process. Another process may count differently.
  std::string name;
  std::string uuid;  ///< As nvidia-smi prints it.
};

struct GpuSurvey {
  int driver_version = 0;  ///< 13000 for CUDA 13.0, and 0 where no driver loads.
  std::vector<Gpu> gpus;
  std::string problem;  ///< Why there is no GPU, if there is none.
  /// The likely cause of `problem` and its remedy, in sentences. Empty unless the machine has an
  /// NVIDIA GPU that this process cannot use, and CUDA_VISIBLE_DEVICES does not hide all GPUs.
  std::string diagnosis;
};

/// Lists the GPUs that this process can use. It loads the driver, and creates no context.
/// @return The GPUs, or none and the reason. A missing driver or GPU is not an error.
/// @throws Error ErrorCode::cuda if the driver starts, but fails to describe its devices.
CUDARING_API GpuSurvey survey_gpus();

/// The warning to show on falling back to host memory because no GPU is usable.
/// @return A warning with the cause and the remedy. It is empty if a GPU works, if the machine has
///     no NVIDIA GPU, or if CUDA_VISIBLE_DEVICES is empty or -1.
/// @throws Error As survey_gpus() does.
CUDARING_API std::string gpu_fallback_warning();

}  // namespace cudaring
