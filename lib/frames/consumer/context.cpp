#include "frames/consumer/context.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "cuda/handles.hpp"
#include "cudaring/gpu.hpp"

namespace cudaring::consumer {
namespace {

/// This process's index for the producer's GPU.
int find_device(const ConsumerOptions& options, const ring::Welcome& welcome) {
  const GpuSurvey survey = survey_gpus();
  const std::string theirs = fmt::format("The producer at {} is on {} ({})", options.address,
                                         welcome.gpu_name, welcome.gpu_uuid);
  const auto gpu = std::ranges::find(survey.gpus, welcome.gpu_uuid, &Gpu::uuid);
  if (gpu == survey.gpus.end()) {
    fail(ErrorCode::no_gpu,
         "{}, which this process cannot see{}{}. Give it that GPU, and check CUDA_VISIBLE_DEVICES",
         theirs, survey.problem.empty() ? "" : ": ", survey.problem);
  }
  if (options.device >= 0 && options.device != gpu->index) {
    fail(ErrorCode::no_gpu, "{}, which is device {} here and not {}. Set cuda-device-id to -1",
         theirs, gpu->index, options.device);
  }
  return gpu->index;
}

}  // namespace

Context context_for(const ring::Welcome& welcome, const ConsumerOptions& options) {
  if (welcome.memory == Memory::host) {
    if (!options.require_gpu) return {};
    fail(ErrorCode::no_gpu,
         "The producer at {} shares host memory, and this consumer requires a GPU's. Give the "
         "producer a GPU",
         options.address);
  }
  const int device = find_device(options, welcome);
  Context context =
      options.context_for ? options.context_for(device) : cuda::primary_context(device);
  if (!context.handle || cuda::device_of(context) != device) {
    fail(ErrorCode::invalid_argument, "context_for gave no context on device {}", device);
  }
  return context;
}

}  // namespace cudaring::consumer
