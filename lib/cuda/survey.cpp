#include "cuda/handles.hpp"
#include "cudaring/gpu.hpp"

namespace cudaring {

GpuSurvey survey_gpus() {
  const cuda::Driver& driver = cuda::load_driver();
  GpuSurvey survey{.problem = driver.problem};
  if (cuda::invoke(driver.cuDriverGetVersion, &survey.driver_version) != CUDA_SUCCESS) {
    survey.driver_version = 0;
  }
  if (!survey.problem.empty()) return survey;

  int count = 0;
  CUDA_CALL(cuDeviceGetCount, &count);
  for (int index = 0; index < count; ++index) {
    survey.gpus.push_back({index, cuda::name_of(index), cuda::uuid_of(index)});
  }
  if (count == 0) survey.problem = "the driver sees no device";
  return survey;
}

}  // namespace cudaring
